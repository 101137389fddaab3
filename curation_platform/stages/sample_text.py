"""The texts that models are fitted on: calibration's sample, and the target's items."""

from collections.abc import Iterator

import polars as pl

from curation_platform.models.vocabulary import Ids, Tokenizing, pack
from curation_platform.stages.reference import Folds
from curation_platform.store.manifest import Output, Shard
from curation_platform.store.store import Store

SAMPLE, SAMPLE_DOCUMENTS = "_sample", "_sample_documents"

# Each shard of documents that calibration drew from, with the rows that it drew.
Sample = list[tuple[Shard, Shard]]


def sample_of(calibration: Output) -> Sample:
    return list(zip(calibration.tables.get(SAMPLE_DOCUMENTS, []), calibration.tables.get(SAMPLE, []), strict=True))


def sample_documents(store: Store, sample: Sample) -> Iterator[pl.DataFrame]:
    for documents, rows in sample:
        drawn = store.read(documents, "doc_id", "kind", "host", "text")
        yield drawn.join(store.read(rows, "doc_id"), on="doc_id", how="semi", maintain_order="left")


def sample_texts(store: Store, sample: Sample, tokens: int, fold: tuple[Folds, int | None] | None) -> list[str]:
    """The sample's texts; or those that may be trained on, in one fold or in both.

    Each is cut short enough that no few of them make up `tokens`.
    """
    longest = max(2000, 32 * tokens // sum(rows.rows for _, rows in sample))
    folds, wanted = fold or (None, None)
    texts = []
    for drawn in sample_documents(store, sample):
        if folds and folds.natural_only:
            drawn = drawn.filter(pl.col("kind") != "synthetic")
        if folds and wanted is not None:
            drawn = drawn.filter(pl.Series(folds.of(drawn) == wanted))
        texts += drawn["text"].str.head(longest).to_list()
    return texts


def item_texts(store: Store, items: Shard, size: int) -> list[str]:
    """About the first `size` bytes of a split of evaluation text, whose items are stored in a random order."""
    texts = store.read(items, "text")["text"]
    return texts.filter(texts.str.len_bytes().cum_sum().shift(fill_value=0) < size).to_list()


def packed_items(store: Store, items: Shard, tokenizer: Tokenizing, context: int, tokens: int) -> Ids:
    return pack(tokenizer.encode(item_texts(store, items, 8 * tokens)), context)[: max(1, tokens // context)]
