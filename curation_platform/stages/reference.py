"""Reference models, trained here or published, as the stages after calibration use them."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from curation_platform.engine.worker import Measure
from curation_platform.hashing import unit_hash
from curation_platform.models.hardware import LossPrecision
from curation_platform.models.hub import Pretrained
from curation_platform.models.recipe import Recipe
from curation_platform.models.resident import resident
from curation_platform.models.vocabulary import Reading, Tokenizing, Vocabulary
from curation_platform.scoring.settings import Windows
from curation_platform.store.manifest import Output
from curation_platform.store.store import Store

if TYPE_CHECKING:
    from curation_platform.models.causal import CausalModel
    from curation_platform.models.loss import Scorer

FOLDS = (0, 1)


@dataclass(frozen=True)
class Folds:
    """Two models each train on one fold and score the other, so none scores text that it has seen."""

    by: Literal["host", "text"]
    seed: int
    natural_only: bool = False  # Whether synthetic text is left out of training.

    def of(self, documents: pl.DataFrame) -> np.ndarray:
        keys = documents["text"] if self.by == "text" else documents["host"].fill_null(documents["text"])
        return np.array([unit_hash(key, self.seed) < 0.5 for key in keys], np.int64)


@dataclass(frozen=True)
class Reference:
    """A pair of small models of one architecture."""

    vocabulary: str  # This and the weights are keys in the store.
    recipe: Recipe
    folds: Folds
    weights: tuple[str, ...]  # By the fold that each was trained on.

    @classmethod
    def of(cls, calibration: Output) -> Reference | None:
        """The Transformers, whose vocabulary and folds the others share. Unless asked for, they have no weights."""
        stored = calibration.facts.get("reference")
        return TypeAdapter(cls).validate_python(stored) if stored else None

    @classmethod
    def trained(cls, calibration: Output) -> dict[str, Reference]:
        found = [
            cls.of(calibration),
            *TypeAdapter(list[Reference]).validate_python(calibration.facts.get("voters", [])),
        ]
        return {one.name: one for one in found if one and one.weights}

    @property
    def name(self) -> str:
        return self.recipe.architecture

    @property
    def context(self) -> int:
        return self.recipe.context

    def scored_by(self, documents: pl.DataFrame) -> np.ndarray:
        return np.asarray(1 - self.folds.of(documents))

    def tokenizer(self, store: Store) -> Tokenizing:
        return load_vocabulary(store, self.vocabulary)

    def model(self, store: Store, fold: int, device: str) -> CausalModel:
        from curation_platform.models.small_model import LanguageModel

        return LanguageModel.from_bytes(store.file(self.weights[fold]), self.recipe, device)

    def scorer(self, store: Store, fold: int, device: str) -> Scorer:
        from curation_platform.models.loss import Scorer

        return Scorer(self.model(store, fold, device))


@dataclass(frozen=True)
class Published:
    """A Hugging Face model. It was not trained here, so it needs no folds."""

    source: Pretrained
    context: int
    precision: LossPrecision = "fp32"
    weights: tuple[str, ...] = ("",)  # The key of linear layers that replace its own, if any.

    @property
    def name(self) -> str:
        return self.source.name

    def scored_by(self, documents: pl.DataFrame) -> np.ndarray:
        return np.zeros(len(documents), np.int64)

    def tokenizer(self, store: Store) -> Tokenizing:
        return _published_tokenizer(self.source)

    def model(self, store: Store, fold: int, device: str) -> CausalModel:
        import safetensors.torch

        from curation_platform.models.published import PublishedModel

        model = PublishedModel(self.source, device)
        if key := self.weights[fold]:
            model.load_state_dict(safetensors.torch.load(store.file(key)), strict=False)
        return model

    def scorer(self, store: Store, fold: int, device: str) -> Scorer:
        return resident(_published_scorer, self, store, device)


AnyReference = Reference | Published


@lru_cache(2)
def load_vocabulary(store: Store, key: str) -> Vocabulary:
    return Vocabulary(store.file(key).decode())


@lru_cache(4)
def _published_tokenizer(source: Pretrained) -> Tokenizing:
    from curation_platform.models.published import published_vocabulary

    return published_vocabulary(source)


def _published_scorer(reference: Published, store: Store, device: str) -> Scorer:
    from curation_platform.models.loss import Scorer

    return Scorer(reference.model(store, 0, device), reference.precision)


def loss_measure(name: str, reference: AnyReference, windows: Windows, device: str) -> Measure:
    """`nats`, `tokens` and `bytes` over what is read of the document, its `size` in bytes, and its `fold`."""
    return Measure(name, 2, partial(_losses, reference=reference, windows=windows, device=device))


@lru_cache(1)
def _read(tokenizer: Tokenizing, texts: tuple[str, ...], context: int, windows: Windows) -> Reading:
    """The small models read a shard one after the other, with one tokenizer."""
    return tokenizer.read(texts, context, windows)


def _losses(
    store: Store, documents: pl.DataFrame, *, reference: AnyReference, windows: Windows, device: str
) -> pl.DataFrame:
    rows, owners, sizes = _read(reference.tokenizer(store), tuple(documents["text"]), reference.context, windows)
    folds, nats = reference.scored_by(documents), np.zeros(len(rows))
    for fold in np.unique(folds[owners]):
        own = folds[owners] == fold
        nats[own] = reference.scorer(store, fold, device).row_nats(rows[own])
    totals = {"nats": nats, "tokens": np.count_nonzero(rows, axis=1)}
    sums = {name: np.bincount(owners, values, len(documents)).astype(np.float64) for name, values in totals.items()}
    return pl.DataFrame(sums | {"bytes": sizes, "size": documents["text"].str.len_bytes(), "fold": folds})
