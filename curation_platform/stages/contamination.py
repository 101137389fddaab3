from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import polars as pl

from curation_platform.clean.editing import Edits
from curation_platform.clean.masking import PLACEHOLDER_PATTERN
from curation_platform.engine.stage import Plan, Planned, Step, skipped, stage
from curation_platform.engine.worker import Worker
from curation_platform.errors import NotReady
from curation_platform.stages.evaluation_text import ITEMS, SPLITS, evaluation_text
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.tables import CONTAMINATION, DOCUMENTS

if TYPE_CHECKING:
    from curation_platform.clean.item_index import ItemIndex


@stage(version=2)
def contamination(plan: Plan) -> Planned:
    """Which documents contain part of an evaluation item, in any formatting. They never enter the mix."""
    if not (evaluation := plan.input(evaluation_text)).tables:
        return partial(skipped, why="no --target or --test")
    if not evaluation.shards(ITEMS.name):
        raise NotReady("evaluation_text is out of date; materialise it before contamination")
    return partial(
        _build, raw=plan.input(raw_documents), evaluation=evaluation, edits=Edits.from_settings(plan.settings.clean)
    )


def _build(step: Step, *, raw: Manifest, evaluation: Manifest, edits: Edits) -> Output:
    (items,) = evaluation.shards(ITEMS.name)
    tasks = [partial(_flag_shard, documents=shard, items=items, edits=edits) for shard in raw.shards(DOCUMENTS.name)]
    shards, counts = zip(*step.map("matching", tasks), strict=True)
    unsearchable = step.run("counting items", partial(_count_unsearchable_items, items=items))
    summary = f"{sum(counts):,} of {raw.rows_out:,} overlap evaluation text"
    if unsearchable:
        summary += f"; {sum(unsearchable.values()):,} of {items.rows:,} items are too short to search for"
    return Output(
        tables={CONTAMINATION.name: list(shards)},
        rows_in=raw.rows_out,
        rows_out=raw.rows_out - sum(counts),
        summary=summary,
        facts={"unsearchable_items": unsearchable},
    )


def _flag_shard(worker: Worker, *, documents: Shard, items: Shard, edits: Edits) -> tuple[Shard, int]:
    from curation_platform.clean.contamination import find_overlaps

    labels, index = _load_index(worker.store.file(items.key))
    rows = worker.store.read(documents, "doc_id", "snapshot", "kind", "text")
    # Masking only inserts placeholders, so it can create a match only with an item that has one.
    edits = replace(edits, masks=edits.masks and labels["has_placeholder"].any())
    # The mix has the edited text, and the scores and proxy runs read the stored text. An edit can join an item's
    # lines or break them, so both are searched.
    matches = find_overlaps(index, edits.edit_texts(rows), rows["text"])
    rows = rows.with_columns(
        labels["task"].gather(matches), labels["split"].gather(matches), contaminated=matches.is_not_null()
    )
    return worker.store.write(CONTAMINATION, documents.id, rows), matches.count()


def _count_unsearchable_items(worker: Worker, *, items: Shard) -> dict[str, int]:
    """Return, by task, the number of items that no document can match."""
    labels, index = _load_index(worker.store.file(items.key))
    return dict(labels.filter(~index.is_searchable).group_by("task").len().sort("task").rows())


@lru_cache(1)
def _load_index(parquet: bytes) -> tuple[pl.DataFrame, ItemIndex]:
    from curation_platform.clean.item_index import build_item_index

    # Test items first, so that a document that overlaps several splits is reported under the most serious.
    items = pl.read_parquet(parquet).sort(pl.col("split").cast(pl.Enum(reversed(SPLITS))), maintain_order=True)
    parts = pl.concat_list("passages", pl.col("choices").fill_null([])).list.join(" ")
    labels = items.select("task", "split", has_placeholder=parts.str.contains(PLACEHOLDER_PATTERN))
    return labels, build_item_index(items)
