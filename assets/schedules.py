"""Backfills of whatever the manifests say is missing or stale. Dagster's own staleness cannot see files or settings."""

import time

import dagster as dg
from dagster._core.definitions.selector import PartitionRangeSelector, PartitionsByAssetSelector, PartitionsSelector
from dagster._core.execution.backfill import (
    BULK_ACTION_TERMINAL_STATUSES,
    BulkActionStatus,
    PartitionBackfill,
)
from dagster._core.utils import make_new_backfill_id

from curation_platform.assets.jobs import curate
from curation_platform.assets.stage_asset import SNAPSHOTS
from curation_platform.home import Home
from curation_platform.operations.status import status
from curation_platform.resources.locate import open_runtime

_LAUNCHED = "curate/launched"
_RECENT = 20


def backfill_schedule(home: Home, running: bool) -> dg.ScheduleDefinition:
    @dg.schedule(
        job=curate,
        cron_schedule=home.project().settings.watch.cron,
        default_status=dg.DefaultScheduleStatus.RUNNING if running else dg.DefaultScheduleStatus.STOPPED,
    )
    def keep_up_to_date(context: dg.ScheduleEvaluationContext) -> dg.SkipReason:
        """Launches a backfill of all that is missing or stale, from `raw_documents` to `final_mix`."""
        return dg.SkipReason(launch_backfill(context.instance, context.repository_def, home))

    return keep_up_to_date


def has_just_failed(instance: dg.DagsterInstance) -> bool:
    """A failed snapshot stops all that joins the snapshots, so one more backfill at once goes round it."""
    return any(
        last.status == BulkActionStatus.COMPLETED_FAILED
        and last.tags.get(_LAUNCHED) == "on time"
        and time.time() - (last.backfill_end_timestamp or 0) < 600
        for last in instance.get_backfills(limit=1)
    )


def launch_backfill(
    instance: dg.DagsterInstance, repository: dg.RepositoryDefinition, home: Home, after_failure: bool = False
) -> str:
    """Says what it did."""
    is_busy = any(one.status not in BULK_ACTION_TERMINAL_STATUSES for one in instance.get_backfills(limit=_RECENT))
    if is_busy or instance.get_runs_count(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])):
        return "other work is under way"
    if not home.project().snapshots:
        return "the home has no snapshots"
    cells = status(open_runtime(home))
    if not (due := [cell for cell in cells if cell.is_due]):
        return f"nothing is due, and {sum(cell.state == 'failed' for cell in cells)} steps have failed"
    instance.add_dynamic_partitions(str(SNAPSHOTS.name), [*{cell.snapshot: 0 for cell in due if cell.snapshot}])
    selectors = []
    for asset in dict.fromkeys(cell.asset for cell in due):
        ranges = [PartitionRangeSelector(name, name) for own, name, *_ in due if own == asset and name]
        selectors.append(
            PartitionsByAssetSelector(
                asset_key=dg.AssetKey(asset), partitions=PartitionsSelector(ranges) if ranges else None
            )
        )
    with dg.partition_loading_context(dynamic_partitions_store=instance):
        backfill = PartitionBackfill.from_partitions_by_assets(
            make_new_backfill_id(),
            repository.asset_graph,
            time.time(),
            {_LAUNCHED: "again" if after_failure else "on time", "dagster/schedule_name": "keep_up_to_date"},
            instance,
            selectors,
            title=f"{len(due)} missing or stale steps",
            description=None,
            run_config=None,
        )
    instance.add_backfill(backfill)
    return f"launched the backfill {backfill.backfill_id}, of {len(due)} steps"
