"""What is missing or stale, and why. Each stage plans as it would for a run, and nothing is computed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple

from curation_platform.engine.calls import describe, manifests_in
from curation_platform.engine.runtime import Runtime
from curation_platform.engine.stage import Plan, Planned, Stage
from curation_platform.engine.tracking import Tracker
from curation_platform.errors import CurationError, NotReady
from curation_platform.ingest.discovery import sort_naturally
from curation_platform.operations.watch import get_wait_reason
from curation_platform.stages.files import HASHING_LABEL
from curation_platform.stages.pipeline import ON_REQUEST, TO_THE_MIX
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.store.heads import Heads
from curation_platform.store.manifest import Manifest, Output

State = Literal["current", "stale", "missing", "failed", "held"]
_SHOWN_CHANGES, _SHOWN_CHARACTERS = 3, 24
_NEW_CODE_VERSION = "this release computes it differently"


class Cell(NamedTuple):
    """One asset, for one snapshot or for all. A held one cannot be built until something else is put right."""

    asset: str
    snapshot: str | None
    state: State
    why: str = ""

    @property
    def is_due(self) -> bool:
        return self.state in ("stale", "missing") and self.asset not in (stage.name for stage in ON_REQUEST)


class _Undecided(Exception):
    """The plan needs work that is not done yet."""


class _ReadOnlyTracker(Tracker):
    def log(self, *arguments: Any, **options: Any) -> None: ...


class _IdlePlan(Plan):
    """Computes nothing."""

    def map[T](self, label: str, tasks: Sequence[partial[T]], on_result: object = None, here: bool = False) -> list[T]:
        results = [result for result in self.store.each(self.worker.recall, tasks) if result is not None]
        if len(results) < len(tasks):
            raise _Undecided("its files have changed" if label == HASHING_LABEL else f"needs {label}")
        return results


@dataclass
class _DryPlan(_IdlePlan):
    """Also looks ahead: what is due will have changed by the time that this is built."""

    cells: dict[tuple[str, str | None], Cell] = field(default_factory=dict)

    def _current_result(self, asset: str, snapshot: str | None) -> Manifest | None:
        if (cell := self.cells.get((asset, snapshot))) is None:
            return None
        if cell.state in ("stale", "missing"):
            raise _Undecided(f"waits for {_name(asset, snapshot, self.snapshot)}")
        # Where a step has failed, its last good result stands.
        return self.heads.of(asset, snapshot) if cell.state == "current" else super()._current_result(asset, snapshot)


def standing_result(runtime: Runtime, stage: Stage, snapshot: str | None, heads: Heads) -> Manifest | None:
    """The current result, if building it now would change nothing."""
    plan: Plan = _IdlePlan(runtime, stage, snapshot, lambda *which: plan.input(*which), heads)
    with suppress(_Undecided, CurationError, OSError):
        if (head := plan.previous) and runtime.store.is_whole(head) and _gives(stage, stage.plan(plan), head):
            return head
    return None


def _gives(stage: Stage, work: Planned, head: Manifest) -> bool:
    return isinstance(work, Manifest) or stage.fingerprint(head.snapshot, work) == head.fingerprint


def status(runtime: Runtime) -> list[Cell]:
    """In the order of a backfill. Assets that are made on request are listed once they have been."""
    runtime = replace(runtime, tracker=_ReadOnlyTracker(runtime.home.mlflow, runtime.project.settings.mlflow))
    cells: dict[tuple[str, str | None], Cell] = {}
    heads = Heads(runtime.store)
    failed, snapshots = runtime.failures.get_active_messages(), sort_naturally(runtime.project.snapshots)
    for stage in (*TO_THE_MIX, *(one for one in ON_REQUEST if runtime.store.head(one.name))):
        for snapshot in snapshots if stage.partitioned else [None]:
            cell = Cell(stage.name, snapshot, *_examine(runtime, stage, snapshot, heads, cells))
            if cell.state != "current" and (message := failed.get((stage.name, snapshot))):
                cell = cell._replace(state="failed", why=message)
            elif (
                cell.is_due
                and stage is raw_documents
                and (why := get_wait_reason(runtime, runtime.files_of(str(snapshot))))
            ):
                cell = cell._replace(state="held", why=why)
            cells[stage.name, snapshot] = cell
    return list(cells.values())


def _examine(
    runtime: Runtime, stage: Stage, snapshot: str | None, heads: Heads, cells: dict[tuple[str, str | None], Cell]
) -> tuple[State, str]:
    plan: _DryPlan = _DryPlan(runtime, stage, snapshot, lambda *which: plan.input(*which), heads, cells)
    head = plan.previous
    try:
        work = stage.plan(plan)
    except _Undecided as undecided:
        if head is None:
            return "missing", ""
        return "stale", str(undecided) if head.code_version == stage.version else _NEW_CODE_VERSION
    except NotReady as error:
        return "held", str(error).partition(";")[0]
    except (CurationError, OSError) as error:
        return "failed", str(error)
    if head is None:
        return "missing", ""
    if not runtime.store.is_whole(head):
        return "stale", "it has lost files"
    if stage in ON_REQUEST and not isinstance(work, Manifest):  # Its options are the request's, and not the home's.
        return ("stale", "it is of another mix") if _changed_inputs(head, work) else ("current", "")
    if isinstance(work, Manifest) or _gives(stage, work, head):
        return "current", ""
    return "stale", _why(stage, head, work)


def _why(stage: Stage, head: Manifest, work: partial[Output]) -> str:
    if head.code_version != stage.version:
        return _NEW_CODE_VERSION
    arguments = describe(work.keywords)
    if "why" in arguments:
        return f"is now skipped: {arguments['why']}"
    if "why" in head.arguments:
        return "is no longer skipped"
    if inputs := _changed_inputs(head, work):
        return f"{', '.join(inputs[:_SHOWN_CHANGES])} changed"
    if stage.name == "raw_documents" and [one[-1] for one in arguments["sources"]] != [
        one[-1] for one in head.arguments["sources"]
    ]:
        return "its files have changed"
    return ", ".join(list(changes(head.arguments, arguments))[:_SHOWN_CHANGES])


def _changed_inputs(head: Manifest, work: partial[Output]) -> list[str]:
    now = {(one.asset, one.snapshot, one.fingerprint) for one in manifests_in(work.keywords)}
    return sorted({_name(asset, snapshot, head.snapshot) for asset, snapshot, _ in now ^ set(head.inputs)})


def _name(asset: str, snapshot: str | None, beside: str | None) -> str:
    return asset if snapshot in (None, beside) else f"{asset} of {snapshot}"


def changes(old: Any, new: Any, name: str = "") -> Iterator[str]:
    """How two JSON values differ, a leaf at a time."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from changes(old.get(key), new.get(key), f"{name}.{key}" if name else key)
    elif old != new:
        before, after = ("none" if value in (None, []) else str(value) for value in (old, new))
        is_short = max(len(before), len(after)) <= _SHOWN_CHARACTERS
        yield f"{name}: {before} → {after}" if is_short else f"{name} changed"
