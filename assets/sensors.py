"""Watch for new snapshots, and keep Dagster's partitions equal to the home's."""

from contextlib import suppress
from pathlib import Path

import dagster as dg
from filelock import Timeout

from curation_platform.assets.history import mask_errors
from curation_platform.assets.schedules import has_just_failed, launch_backfill
from curation_platform.assets.stage_asset import SNAPSHOTS
from curation_platform.clean.masking import mask_text
from curation_platform.home import Home, Project
from curation_platform.ingest.discovery import sort_naturally
from curation_platform.operations.watch import register_new_snapshots
from curation_platform.resources.locate import open_runtime
from curation_platform.resources.store import StoreResource

FROM_A_COMMAND = {"curate/from": "command"}


def sync_partitions(instance: dg.DagsterInstance, project: Project) -> None:
    name = str(SNAPSHOTS.name)
    for gone in set(instance.get_dynamic_partitions(name)) - set(project.snapshots):
        instance.delete_dynamic_partition(name, gone)
    instance.add_dynamic_partitions(name, sort_naturally(project.snapshots))


def close_abandoned_runs(instance: dg.DagsterInstance, home: Home) -> None:
    """A run whose process was killed would block the queue. The caller holds the home's lock."""
    for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING])):
        path = Path((lock := home.run_lock(run.run_id)).lock_file)
        if path.exists() or FROM_A_COMMAND.items() <= run.tags.items():
            with suppress(Timeout), lock.acquire(blocking=False):
                instance.report_run_failed(run, "The process of this run was killed.")
                path.unlink()


@dg.sensor(minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING)
def home_snapshots(context: dg.SensorEvaluationContext, store: StoreResource) -> dg.SkipReason:
    """Registers a new snapshot in the last run's folders or on S3, once its files have stopped changing."""
    home, notes = store.locate(), []
    if not home.project().latest:
        return dg.SkipReason(f"nothing has run in {store.home}")
    with mask_errors(), suppress(Timeout), home.lock.acquire(blocking=False):
        close_abandoned_runs(context.instance, home)
        notes = [str(arrival) for arrival in register_new_snapshots(open_runtime(home))]
    sync_partitions(context.instance, project := home.project())
    if context.repository_def and has_just_failed(context.instance):
        notes.append(launch_backfill(context.instance, context.repository_def, home, after_failure=True))
    message = "; ".join([f"{store.home} has {len(project.snapshots)} snapshots", *notes])
    return dg.SkipReason(mask_text(message, strict=True))
