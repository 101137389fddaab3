"""Turn a stage into a Dagster asset, whose data version is the stage's fingerprint."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import dagster as dg

from curation_platform.assets.history import mask_errors
from curation_platform.assets.metadata import MetadataOptions, build_metadata
from curation_platform.clean.masking import mask_text
from curation_platform.config import Choices
from curation_platform.engine.materialise import materialise, preflight
from curation_platform.engine.request import apply_settings
from curation_platform.engine.runtime import Runtime
from curation_platform.engine.stage import Stage
from curation_platform.errors import CurationError, NotReady, TransientError, first_line
from curation_platform.operations.status import standing_result, status
from curation_platform.report.progress import Progress
from curation_platform.resources.caller import Caller
from curation_platform.resources.compute import ComputeResource
from curation_platform.resources.mlflow import MlflowResource
from curation_platform.resources.store import StoreResource
from curation_platform.stages.pipeline import TO_THE_MIX
from curation_platform.store.heads import Heads
from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store

SNAPSHOTS = dg.DynamicPartitionsDefinition(name="snapshots")
STAGES: dict[str, Stage] = {}
_CHECKS: dict[str, Sequence[Check]] = {}
_MAX_RETRIES, _INITIAL_BACKOFF_SECONDS = 2, 2
_LOG_INTERVAL_SECONDS = 10


class Check(NamedTuple):
    """`test` returns whether it passed, and a description. A failed blocking check stops the run; others warn."""

    test: Callable[[Store, Manifest], tuple[bool, str]]
    blocking: bool = False


def stage_asset(
    stage: Stage,
    group: str,
    kinds: set[str],
    needs: Sequence[dg.AssetsDefinition] = (),
    needs_every_snapshot_of: Sequence[dg.AssetsDefinition] = (),
    checks: Sequence[Check] = (),
    histograms: Sequence[str] = (),
    previews: Sequence[str] = (),
    experiment: str | None = None,
    heavy: bool = False,
) -> dg.AssetsDefinition:
    """Create the asset of `stage`.

    `histograms` names columns of the stage's main table, `previews` small tables to show whole, and `experiment` the
    MLflow experiment that has its runs. `heavy` assets share one concurrency pool.
    """
    STAGES[stage.name], _CHECKS[stage.name] = stage, checks

    @dg.asset(
        name=stage.name,
        description=stage.description,
        group_name=group,
        kinds=kinds,
        pool="heavy" if heavy else None,
        code_version=str(stage.version),
        partitions_def=SNAPSHOTS if stage.partitioned else None,
        deps=[
            *needs,
            *(dg.AssetDep(parent, partition_mapping=dg.AllPartitionMapping()) for parent in needs_every_snapshot_of),
        ],
        check_specs=[
            dg.AssetCheckSpec(test.__name__, asset=stage.name, description=test.__doc__, blocking=blocking)
            for test, blocking in checks
        ],
    )
    def asset(
        context: dg.AssetExecutionContext,
        store: StoreResource,
        mlflow: MlflowResource,
        compute: ComputeResource,
        caller: dg.ResourceParam[Caller],
        settings: dg.ResourceParam[Choices],
    ) -> Iterator[dg.MaterializeResult[Any]]:
        progress, last_log_time = caller.progress, 0.0

        def report_progress(label: str, done: int, total: int) -> None:
            nonlocal last_log_time
            progress.advance(label, done, total)
            if time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS or done == total:
                last_log_time = time.monotonic()
                context.log.info(f"{mask_text(label, strict=True)}: {done} of {total}")

        snapshot = context.partition_key if stage.partitioned else None
        with mask_errors():
            with _handle_step_errors():
                runtime = caller.runtime or _open_runtime(store, mlflow, compute, settings)
                runtime = replace(runtime, run_id=context.run.run_id, report=report_progress)
                if settings:
                    _save_settings(runtime, settings, context)
            record_failure = partial(runtime.failures.record, stage.name, snapshot)
            with (
                _handle_step_errors(context.retry_number, record_failure),
                runtime.failures.record_if_killed(stage.name, snapshot),
            ):
                progress.start(stage.name, snapshot)
                manifest, reused = materialise(runtime, stage, snapshot)
            results = [_run_check(runtime.store, manifest, check) for check in checks]
            _report_results(progress, manifest, reused, results)
            if message := _get_blocking_message(results):  # Downstream stages must not use the result.
                runtime.store.retire(stage.name, snapshot)
                record_failure(message)
            metadata = build_metadata(runtime, manifest, reused, MetadataOptions(histograms, previews, experiment))
        yield dg.MaterializeResult(
            data_version=dg.DataVersion(manifest.fingerprint), metadata=metadata, check_results=results
        )

    return asset


def _open_runtime(store: StoreResource, mlflow: MlflowResource, compute: ComputeResource, settings: Choices) -> Runtime:
    project = store.locate().started_project()
    if settings:
        apply_settings(project, [settings])
    pool, tracker = compute.pool(project.settings), mlflow.tracker(project.settings)
    return Runtime(store.locate(), project, store.open(), pool, tracker)


@contextmanager
def _handle_step_errors(
    retry_count: int = _MAX_RETRIES, on_failure: Callable[[str], None] = lambda message: None
) -> Iterator[None]:
    """Request a retry after a transient error, and report any other to `on_failure`. A retry reuses finished shards."""
    try:
        yield
    except Exception as error:
        if retry_count < _MAX_RETRIES and isinstance(error, TransientError | ConnectionError | TimeoutError):
            raise dg.RetryRequested(_MAX_RETRIES, _INITIAL_BACKOFF_SECONDS * 5**retry_count) from error
        if not isinstance(error, NotReady):
            on_failure(first_line(error))
        if isinstance(error, CurationError):
            raise dg.Failure(str(error), allow_retries=False) from error
        raise


def _save_settings(runtime: Runtime, settings: Choices, context: dg.AssetExecutionContext) -> None:
    """Save the launchpad's `settings` in the home, after the stages' preflight checks accept them."""
    with runtime.home.lock:
        saved = runtime.home.project()
        before = dict(saved.choices)
        apply_settings(saved, [settings])
        if saved.choices != before:
            for stage in TO_THE_MIX:
                preflight(runtime, stage)
            runtime.home.save(saved)
            pending = ", ".join(dict.fromkeys(cell.asset for cell in status(runtime) if cell.is_due))
            context.log.warning(f"The home has new settings. They reach the mix through: {pending or 'nothing'}")


def can_skip_run(runtime: Runtime, asset: str, snapshot: str | None, heads: Heads, progress: Progress) -> bool:
    """Whether the step's result is up to date. Checking that costs far less than a Dagster run."""
    if (manifest := standing_result(runtime, STAGES[asset], snapshot, heads)) is None:
        return False
    results = [_run_check(runtime.store, manifest, check) for check in _CHECKS[asset]]
    if _get_blocking_message(results):
        return False
    _report_results(progress, manifest, True, results)
    return True


def _get_blocking_message(results: list[dg.AssetCheckResult]) -> str | None:
    failed = (result for result in results if not result.passed)
    return next((result.description for result in failed if result.severity is dg.AssetCheckSeverity.ERROR), None)


def _report_results(progress: Progress, manifest: Manifest, reused: bool, results: list[dg.AssetCheckResult]) -> None:
    progress.finish(manifest, reused)
    for result in results:
        if not result.passed:
            progress.warn(str(result.description))


def _run_check(store: Store, manifest: Manifest, check: Check) -> dg.AssetCheckResult:
    passed, description = check.test(store, manifest)
    return dg.AssetCheckResult(
        check_name=check.test.__name__,
        passed=passed,
        description=mask_text(description, strict=True),
        severity=dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
    )
