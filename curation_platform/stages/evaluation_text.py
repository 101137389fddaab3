from functools import partial
from pathlib import Path

import polars as pl

from curation_platform.config import named_target
from curation_platform.engine.stage import Plan, Planned, Step, skipped, stage
from curation_platform.engine.worker import Worker
from curation_platform.errors import CurationError
from curation_platform.ingest.benchmarks import BENCHMARKS
from curation_platform.ingest.discovery import list_files
from curation_platform.ingest.evaluation import (
    CHOICE_COLUMNS,
    SEARCH_COLUMNS,
    EvaluationFile,
    find_test_names,
    read_items,
)
from curation_platform.ingest.fields import InputSettings
from curation_platform.stages.files import HashedFile, hash_files
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.tables import Table

# Each split is a table of its own, so that a stage that is handed one cannot read another.
SPLITS = {
    name: Table(f"_{name}_text", dict.fromkeys(("task", "text", "question"), pl.String))
    for name in ("unused", "target", "dev", "test")
}
CHOICES = Table("_test_choices", {"task": pl.String, **CHOICE_COLUMNS})
# Every split, for decontamination alone.
ITEMS = Table("_items", {"task": pl.String, "split": pl.String, **SEARCH_COLUMNS})
_BY_TARGET = Table("_targets", {"text": pl.String})


def _split_targets(plan: Plan) -> dict[str, Shard]:
    listed = [
        (name, given, file, is_test)
        for name, given, location, is_test in plan.settings.evaluation_locations()
        for file in list_files(plan.runtime.local(location))
    ]
    test_names = find_test_names({file.name for *_, file, is_test in listed if not is_test})
    owners = {file.path: name for name, _, file, is_test in listed if not is_test}
    if twice := [file.path for name, _, file, is_test in listed if not is_test and owners[file.path] != name]:
        raise CurationError(f"{twice[0]} is in two targets; an item can belong to only one")
    files: dict[Path, tuple[str, bool, bool]] = {}
    for name, given, file, is_test in sorted(listed, key=lambda one: one[-1]):
        task = given if given in BENCHMARKS else file.path.name.partition(".")[0]
        files[file.path] = (
            f"{name}/{task}" if name else task,
            is_test or file.name in test_names,
            given in plan.settings.tests,
        )
    if not files:
        return {}
    hashed = hash_files(plan, [(path.name, path) for path in files])
    split = partial(
        _split, files=list(zip(hashed, files.values(), strict=True)), settings=plan.settings.input.for_evaluation_text()
    )
    splits = plan.run("reading targets", split, here=True)
    if plan.settings.targets and not splits["target"].rows:
        raise CurationError("every --target item is in a test split, which never steers selection; add other text")
    return splits


@stage(version=5, partitioned=False, preflight=_split_targets, readable_from=4)
def evaluation_text(plan: Plan) -> Planned:
    """The evaluation items in three splits: target for the scores, dev for the search, and test for neither."""
    if not (splits := _split_targets(plan)):
        return partial(skipped, why="no --target")
    given = list(map(named_target, plan.settings.targets))
    stems = (Path(location).name.lstrip(".").partition(".")[0] or "target" for name, location in given if not name)
    unnamed = "+".join(sorted(stems))
    return partial(_build, names=sorted({name for name, _ in given if name}), unnamed=unnamed, splits=splits)


def has_target(evaluation: Manifest) -> bool:
    return any(shard.rows for shard in evaluation.shards(SPLITS["target"].name))


def named_targets(evaluation: Manifest) -> dict[str, Shard]:
    """The target split, by target."""
    return evaluation.by_id(_BY_TARGET.name)


def _build(step: Step, *, names: list[str], unnamed: str, splits: dict[str, Shard]) -> Output:
    """The targets that have no name are one target together."""
    rows = step.store.read(splits["target"]).with_columns(name=pl.col("task").str.extract("^(.+?)/").fill_null(unnamed))
    targets = [step.store.write(_BY_TARGET, name, rows.filter(name=name)) for name in sorted({*names, unnamed} - {""})]
    if empty := [target.id for target in targets if not target.rows]:
        raise CurationError(
            f"the target {empty[0]} has no item of its own in the target split: it is too small, or is all test text"
        )
    items = sum(splits[split].rows for split in SPLITS)
    tables = {table.name: [splits[split]] for split, table in SPLITS.items()}
    return Output(
        tables=tables | {_BY_TARGET.name: targets, CHOICES.name: [splits["choices"]], ITEMS.name: [splits["items"]]},
        rows_in=items,
        rows_out=items,
        summary=", ".join(f"{splits[split].rows:,} {split}" for split in SPLITS if splits[split].rows) + " items",
        facts={"targets": {target.id: target.rows for target in targets}},
    )


def _split(
    worker: Worker, *, files: list[tuple[HashedFile, tuple[str, bool, bool]]], settings: InputSettings
) -> dict[str, Shard]:
    items = read_items([EvaluationFile(task, file.path, test, apart) for file, (task, test, apart) in files], settings)
    for file, _ in files:
        file.require_unchanged()
    splits = {split: worker.store.write(table, split, items.filter(split=split)) for split, table in SPLITS.items()}
    return splits | {
        "choices": worker.store.write(CHOICES, "", items.filter(split="test").drop_nulls("gold")),
        "items": worker.store.write(ITEMS, "", items),
    }
