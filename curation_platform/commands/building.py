"""Materialise assets in order, as runs of the home's Dagster instance."""

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import dropwhile

from curation_platform.assets.jobs import waves
from curation_platform.assets.stage_asset import STAGES, can_skip_run
from curation_platform.commands.dagster_runs import dagster_runs
from curation_platform.engine.materialise import preflight
from curation_platform.engine.runtime import Runtime
from curation_platform.errors import first_line
from curation_platform.home import Project
from curation_platform.ingest.discovery import sort_naturally
from curation_platform.operations.ownership import claim
from curation_platform.operations.publish import publish
from curation_platform.operations.status import Cell, status
from curation_platform.report.evaluation import evaluation_report
from curation_platform.report.funnel import central_hosts, funnel, outcome
from curation_platform.report.progress import ConsoleProgress, duration, expected_seconds
from curation_platform.repository import SPECS
from curation_platform.resources.compute import ComputeResource
from curation_platform.store.catalogue import open_catalogue
from curation_platform.store.heads import Heads


def build(runtime: Runtime, until: str, redo: Sequence[str] = ()) -> None:
    """`redo` names unpartitioned assets that must look at today's data, though they are pinned."""
    home, project, store = runtime.home, runtime.project, runtime.store
    started, planned = time.monotonic(), _runs(project, until)
    assets = list(dict.fromkeys(name for names, _ in planned for name in names))
    steps = [(name, snapshot) for names, snapshot in planned for name in names]
    progress = _progress(project, steps)

    with progress.live():
        runtime = replace(runtime, pool=ComputeResource().pool(project.settings), report=progress.advance)
        for name in assets:
            if name not in redo:
                preflight(runtime, STAGES[name])
        # Only now: a mistake that was caught above leaves the home as it was.
        claim(home, project, store)
        home.save(project)
        runtime.failures.clear_all()
        for head in store.heads():
            if (head.asset in redo and head.asset in assets) or head.snapshot not in (None, *project.snapshots):
                store.retire(head.asset, head.snapshot)
        has_history, heads = home.dagster.exists(), Heads(store)
        try:
            with dagster_runs(runtime, progress) as execute:
                for names, snapshot in planned:
                    is_done = partial(can_skip_run, runtime, snapshot=snapshot, heads=heads, progress=progress)
                    if names := list(dropwhile(is_done, names)) if has_history else names:
                        execute(names, snapshot)
                        heads.forget()
        finally:
            publish(home, store)

    print(
        f"Built {progress.built} of {len(steps)} steps in {duration(time.monotonic() - started)}\n",
        file=sys.stderr,
    )
    if until == "evaluation" and (result := store.head(until)):
        print(evaluation_report(store, result))
        return
    with open_catalogue(store, home.catalogue) as db:
        print(funnel(db, assets))
        if "host_centrality" in assets and (hosts := central_hosts(db)):
            print(f"\n{hosts}")
    if "final_mix" in assets:
        print(f"\n{outcome(home, store)}")


def catch_up(runtime: Runtime) -> list[Cell]:
    """Build what is due, and go round whatever fails. Returns what is left."""
    home, project = runtime.home, runtime.project

    def due() -> list[tuple[str, str | None]]:
        return [cell[:2] for cell in status(runtime) if cell.is_due]

    if steps := due():
        progress = _progress(project, steps)
        try:
            with progress.live(), dagster_runs(runtime, progress) as execute:
                for names, snapshot in _runs(project, "final_mix"):
                    if names := [name for name in names if (name, snapshot) in steps]:
                        try:
                            execute(names, snapshot)
                        except Exception as error:  # The step has recorded it.
                            progress.warn(f"{snapshot or names[0]} failed: {first_line(error)}")
                            steps = due()
        finally:
            publish(home, runtime.store)
    return [cell for cell in status(runtime) if cell.is_due or cell.state in ("failed", "held")]


def run_alone(runtime: Runtime, asset: str, progress: ConsoleProgress) -> None:
    """One unpartitioned asset, on results that exist, with settings that the home need not remember."""
    with dagster_runs(runtime, progress) as execute:
        execute([asset], None)


def _runs(project: Project, until: str) -> list[tuple[list[str], str | None]]:
    snapshots: list[str | None] = [*sort_naturally(project.snapshots)]
    planned = waves(SPECS, until)
    return [(wave.assets, key) for wave in planned for key in (snapshots if wave.partitioned else [None])]


def _progress(project: Project, steps: list[tuple[str, str | None]]) -> ConsoleProgress:
    settings = project.settings
    return ConsoleProgress(steps, lambda asset, documents: expected_seconds(asset, settings, documents))
