"""Signals that a user has written, each a function in a Python file that the setting `signals` names."""

import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import polars as pl

from curation_platform.engine.calls import Unnamed
from curation_platform.engine.stage import Plan, Planned, Step, skipped, stage
from curation_platform.engine.worker import Measure, Worker
from curation_platform.errors import CurationError, first_line
from curation_platform.hashing import hash_bytes
from curation_platform.models.resident import resident
from curation_platform.selection.cut import WORKING_COLUMNS
from curation_platform.stages.calibration import calibration
from curation_platform.stages.scores import Ranked, Survivors, score_survivors
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.store import Store
from curation_platform.store.tables import document_table, ensemble_table

_NAME = re.compile(r"(?!ranked_)[a-z][a-z0-9_]*(?<!_percentile)")
# Columns of the cut, beside which a signal is put.
_TAKEN = {*ensemble_table([]).columns, *WORKING_COLUMNS, "ids", "shard", "row"}
_EXAMPLES = {"doc_id": ["0", "1"], "kind": ["web", "code"], "host": ["example.org", None], "text": ["A text.", "x = 1"]}


def _measures(plan: Plan) -> dict[str, Measure]:
    """By signal. Each is named by its file's content, so an edit measures it again."""
    found = {}
    for given in plan.settings.signals:
        path, _, name = given.rpartition(":")
        if not (path and _NAME.fullmatch(name)):
            raise CurationError(f"a signal is FILE.py:FUNCTION, with a name in lower case, and not {given}")
        if name in _TAKEN or name in found:
            raise CurationError(f"the name {name} is taken; give the function in {path} another")
        if not Path(path).is_file():
            raise CurationError(f"{path} does not exist; `--signal none` drops the home's signals")
        source = Path(path).read_bytes()
        compute = partial(_compute, name=name, content=hash_bytes(source), file=Unnamed((path, source)))
        found[name] = Measure(name, 1, compute)
    return found


def _try_out(plan: Plan) -> None:
    plan.map("trying signals", [partial(_try, measure=measure) for measure in _measures(plan).values()])


@stage(version=1, preflight=_try_out)
def custom_scores(plan: Plan) -> Planned:
    """Your own signals, from `--signal FILE.py:FUNCTION`, each with its percentile."""
    if not (measures := _measures(plan)):
        return partial(skipped, why="no --signal")
    return partial(_build, pool=Survivors.of(plan), calibrated=plan.input(calibration), measures=measures)


def _build(step: Step, *, pool: Survivors, calibrated: Manifest, measures: dict[str, Measure]) -> Output:
    ranked = [Ranked(name, name, f"{name}_percentile") for name in measures]
    table = document_table("custom_scores", **{column: pl.Float64 for one in ranked for column in one[1:]})
    return score_survivors(step, pool, calibrated, partial(_together, measures=[*measures.values()]), table, ranked)


def _together(worker: Worker, documents: Shard, ids: pl.Series, *, measures: list[Measure]) -> pl.DataFrame:
    return ids.to_frame("doc_id").with_columns(worker.measure(one, documents, ids)[one.name] for one in measures)


def _try(worker: Worker, *, measure: Measure) -> int:
    return len(measure.compute(worker.store, pl.DataFrame(_EXAMPLES)))


def _compute(
    store: Store, documents: pl.DataFrame, *, name: str, content: str, file: Unnamed[tuple[str, bytes]]
) -> pl.DataFrame:
    try:
        values = resident(_load, *file.value, name)(documents) if len(documents) else []
        scores = pl.Series(
            name, documents.select(values).to_series() if isinstance(values, pl.Expr) else values, pl.Float64
        )
    except Exception as error:  # A user's code can raise anything.
        raise CurationError(f"the signal {name} failed: {type(error).__name__}: {first_line(error)}") from error
    if len(scores) != len(documents):
        raise CurationError(f"the signal {name} gave {len(scores):,} values for {len(documents):,} documents")
    return scores.to_frame().select(pl.when(pl.col(name).is_finite()).then(name))


def _load(path: str, source: bytes, name: str) -> Callable[[pl.DataFrame], Any]:
    """From the bytes that were hashed, whatever the file holds by now."""
    module = sys.modules["curate_signals"] = ModuleType("curate_signals")
    module.__file__ = path
    exec(compile(source, path, "exec"), vars(module))
    function: Callable[[pl.DataFrame], Any] = getattr(module, name)
    return function
