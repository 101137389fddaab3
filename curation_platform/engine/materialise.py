"""Bring one result up to date: plan it, build it if its fingerprint is new, and commit it."""

import time
from datetime import UTC, datetime
from functools import cache, partial
from typing import NamedTuple

from curation_platform.engine.calls import describe, manifests_in
from curation_platform.engine.memory import PeakMemory
from curation_platform.engine.runtime import Runtime
from curation_platform.engine.stage import Plan, Stage, Step
from curation_platform.store.heads import Heads
from curation_platform.store.manifest import Manifest, Output, Work


class Materialised(NamedTuple):
    manifest: Manifest
    reused: bool


def materialise(runtime: Runtime, stage: Stage, snapshot: str | None = None) -> Materialised:
    built: set[str] = set()
    heads = Heads(runtime.store)

    @cache
    def ensure(stage: Stage, snapshot: str | None) -> Manifest:
        plan = Plan(runtime, stage, snapshot, ensure, heads)
        work = stage.plan(plan)
        if isinstance(work, Manifest):
            return work
        manifest = runtime.store.manifest(stage.name, stage.fingerprint(snapshot, work))
        if manifest is None or not runtime.store.is_whole(manifest):
            manifest = _build(Step(runtime, stage, snapshot), work)
            built.add(manifest.fingerprint)
        if plan.previous != manifest:
            runtime.store.commit(manifest)
            heads.forget()
        return manifest

    with runtime.home.lock:
        manifest = ensure(stage, snapshot)
    return Materialised(manifest, reused=manifest.fingerprint not in built)


def plan_of(runtime: Runtime, stage: Stage) -> Plan:
    return Plan(runtime, stage, None, lambda *which: materialise(runtime, *which).manifest, Heads(runtime.store))


def preflight(runtime: Runtime, stage: Stage) -> None:
    if stage.preflight:
        stage.preflight(plan_of(runtime, stage))


def _build(step: Step, work: partial[Output]) -> Manifest:
    started = time.perf_counter()
    if not step.stage.partitioned:  # Between snapshots, the workers' model is wanted again at once.
        step.runtime.pool.shed_memory()
    with PeakMemory() as peak:
        output = work(step)
    manifest = Manifest(
        **dict(output),
        asset=step.stage.name,
        snapshot=step.snapshot,
        fingerprint=step.stage.fingerprint(step.snapshot, work),
        code_version=step.stage.version,
        arguments=describe(work.keywords),
        inputs=[(found.asset, found.snapshot, found.fingerprint) for found in manifests_in(work.keywords)],
        work=Work(
            run_id=step.runtime.run_id,
            finished=datetime.now(UTC),
            seconds=time.perf_counter() - started,
            peak_rss_bytes=peak.bytes,
            rows_measured=step.rows_measured,
        ),
    )
    # Through JSON, so that later stages see the same values whether this one was built or reused.
    return Manifest.model_validate_json(manifest.model_dump_json())
