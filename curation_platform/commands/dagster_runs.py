"""A command's runs on the home's Dagster instance, one after another in this process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import dagster as dg
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.errors import DagsterAssetCheckFailedError, DagsterExecutionInterruptedError
from dagster._core.execution.execute_in_process import core_execute_in_process, merge_run_tags

from curation_platform.assets.history import MaskedFailure
from curation_platform.assets.jobs import curate
from curation_platform.assets.lab import LAB_JOBS
from curation_platform.assets.sensors import FROM_A_COMMAND, close_abandoned_runs, sync_partitions
from curation_platform.commands.instance import dagster_instance
from curation_platform.commands.open_databases import open_databases
from curation_platform.engine.runtime import Runtime
from curation_platform.errors import CurationError, first_line
from curation_platform.report.progress import Progress
from curation_platform.repository import definitions
from curation_platform.resources.caller import Caller
from curation_platform.resources.compute import ComputeResource

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@contextmanager
def dagster_runs(runtime: Runtime, progress: Progress) -> Iterator[Callable[[list[str], str | None], None]]:
    """Yields a function that makes one run of some assets. The caller holds the home's lock."""
    home, project = runtime.home, runtime.project
    caller = Caller(replace(runtime, pool=ComputeResource().pool(project.settings)), progress)

    # `execute_in_process` would build and describe the job again for each snapshot.
    @cache
    def whole(name: str) -> dg.JobDefinition:
        job = definitions(home, caller).resolve_job_def(name)
        return job.as_ephemeral_job(resource_defs={}, input_values={})

    @cache
    def part(*keys: dg.AssetKey) -> dg.JobDefinition:
        return whole(LAB_JOBS.get(keys[0].to_user_string(), curate).name).get_subset(asset_selection=set(keys))

    def execute(names: list[str], snapshot: str | None) -> None:
        job = part(*(keys := [dg.AssetKey(name) for name in names]))
        tags = merge_run_tags(job, snapshot, FROM_A_COMMAND, keys, instance, _QUIET)
        try:
            core_execute_in_process(_QUIET, InMemoryJob(job), instance, False, True, tags, None, frozenset(keys))
        except DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except MaskedFailure as error:
            is_expected = isinstance(error.original, dg.Failure)
            raise (CurationError(first_line(error.original)) if is_expected else error.original) from error
        except (dg.Failure, DagsterAssetCheckFailedError) as error:
            raise CurationError(first_line(error)) from error

    with dagster_instance(home) as instance, open_databases():
        close_abandoned_runs(instance, home)
        sync_partitions(instance, project)
        # Each run that joins the snapshots asks the database about every one of them.
        instance.has_dynamic_partition = cache(instance.has_dynamic_partition)  # type: ignore[method-assign]
        yield execute
