"""Train one small model on some documents, and take its loss on evaluation items."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from curation_platform.models.hardware import Hardware
from curation_platform.models.recipe import Recipe
from curation_platform.models.vocabulary import Ids, Vocabulary, pack
from curation_platform.proxy.runs import Curve
from curation_platform.stages.reference import load_vocabulary
from curation_platform.store.store import Store

if TYPE_CHECKING:
    from curation_platform.models.loss import Scorer
    from curation_platform.models.small_model import LanguageModel

# In place of plain training. It gets the new model and every row, in the documents' order.
Regime = Callable[["LanguageModel", Ids], Curve]


class Loss(NamedTuple):
    bits: float
    bytes: int


class Trained(NamedTuple):
    scorer: Scorer | None  # None if it diverged, or had too little text.
    curve: Curve
    parameters: int


def token_ids(store: Store, vocabulary: str, texts: pl.Series) -> pl.Series:
    # A Series would take rows of one length, or one row, for an array.
    ids = load_vocabulary(store, vocabulary).encode(texts.to_list())
    return pl.DataFrame({"ids": ids}, {"ids": pl.List(pl.Int32)})["ids"]


def train_on(
    documents: Iterable[Ids],
    vocabulary: Vocabulary,
    recipe: Recipe,
    hardware: Hardware,
    seed: int,
    regime: Regime | None = None,
) -> Trained:
    from curation_platform.models.loss import Scorer
    from curation_platform.models.small_model import LanguageModel
    from curation_platform.models.training import draw_rows, train

    model = LanguageModel(recipe, vocabulary.size, seed).to(hardware.device)
    parameters = sum(value.numel() for value in model.parameters())
    rows = draw_rows(packed := pack(documents, recipe.context), recipe.tokens, seed)
    if len(rows) < recipe.tokens // recipe.context:
        return Trained(None, [], parameters)
    curve = regime(model, packed) if regime else train(model, rows, recipe.batch_size, hardware.precision)
    finite = [point for point in curve if math.isfinite(point[1])]
    # One that ends a nat worse than guessing has diverged too.
    is_sound = finite == curve and curve[-1][1] < math.log(vocabulary.size) + 1
    is_sound = is_sound and all(value.isfinite().all() for value in model.parameters())
    return Trained(Scorer(model) if is_sound else None, finite, parameters)


def losses_by_task(
    scorer: Scorer, vocabulary: Vocabulary, context: int, items: pl.DataFrame, tokens: int
) -> dict[str, Loss]:
    """On about the first `tokens` of the items, which have `task` and `text` and are stored in a random order."""
    size = 3 * tokens
    items = items.with_columns(pl.col("text").str.head(size))
    items = items.filter(pl.col("text").str.len_bytes().cum_sum().shift(fill_value=0) < size)
    found = {}
    for (task,), own in items.group_by("task", maintain_order=True):
        rows = pack(vocabulary.encode(own["text"].to_list()), context)
        found[task] = Loss(scorer.row_nats(rows).sum() / math.log(2), int(vocabulary.token_bytes[rows[:, 1:]].sum()))
    return dict(sorted(found.items()))


def bits_per_byte(losses: Iterable[Loss]) -> float:
    bits, size = map(sum, zip(*losses, strict=True))
    return float(bits / size)
