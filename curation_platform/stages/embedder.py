"""Choose how documents are embedded, and embed windows of them in a worker."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import pyarrow as pa
from pydantic import TypeAdapter

from curation_platform.dedup.settings import LARGE_CORPUS
from curation_platform.dedup.vectors import cut
from curation_platform.engine.stage import Plan
from curation_platform.engine.worker import Measure, Worker
from curation_platform.errors import CurationError
from curation_platform.hashing import digest
from curation_platform.models import probe
from curation_platform.models.hardware import Hardware
from curation_platform.models.hub import Pretrained
from curation_platform.models.resident import resident
from curation_platform.models.sentence_recipe import read_recipe
from curation_platform.models.static import StaticEncoder, distil, load_static
from curation_platform.stages.pretrained import hardware, pretrained
from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store
from curation_platform.text.windows import spread_windows

if TYPE_CHECKING:
    from curation_platform.models.encoder import Encoder

WINDOWS_A_TASK = 256  # For a Transformer.
_BYTES_A_TOKEN = 3.5  # A little under most text, so that a window's end is seldom cut off unread.
_WINDOWS_A_CALL = 4096
_DISTILLING_TASKS = 16


@dataclass(frozen=True)
class Embedder:
    """All that a stored vector depends on."""

    model: Pretrained
    hardware: Hardware
    window_tokens: int
    prompt: str | None = None
    is_static: bool = False
    distilled: tuple[str, str] | None = None  # The keys of a tokenizer and a table that stand in for the model.

    def in_fp32(self) -> Embedder:
        return replace(self, hardware=Hardware(self.hardware.device))


@dataclass(frozen=True)
class Space:
    """The vectors that stages compare: an embedder's, cut to `width`."""

    embedder: Embedder
    stored_width: int
    width: int
    spread: float

    @classmethod
    def of(cls, embeddings: Manifest) -> Space | None:
        if "space" in embeddings.arguments:
            return TypeAdapter(cls).validate_python(embeddings.arguments["space"])
        if embeddings.tables:
            raise CurationError(f"embeddings for {embeddings.snapshot} is out of date; materialise it again")
        return None

    def cosine(self, chosen: float | None, calibrated: float) -> float:
        return round(1 - (1 - calibrated) * self.spread, 4) if chosen is None else chosen


def check_model(plan: Plan) -> Space | None:
    """The model as it is published, in the fastest precision that keeps its meaning."""
    if "embeddings" in plan.settings.skip:
        return None
    settings = plan.settings.embeddings
    model, label = pretrained(plan, settings.model), f"loading {settings.model}"
    is_static = plan.run(label, partial(_is_static, model=model))
    fastest = Hardware() if is_static else hardware(plan, with_int8=True)
    embedder = Embedder(model, fastest, settings.window_tokens, settings.prompt, is_static)
    if fastest.precision != "fp32" and not plan.run(label, partial(_agrees_with_fp32, embedder=embedder)):
        embedder = embedder.in_fp32()
    return _space(plan, embedder)


def choose_space(plan: Plan, documents: Callable[[], int]) -> Space | None:
    """`auto` is decided once for a store and model, so that a new snapshot changes no vector of an old one."""
    if (space := check_model(plan)) is None or (embedder := space.embedder).is_static:
        return space
    if (static := plan.settings.embeddings.static) == "auto":
        if (decided := plan.store.recall(key := digest("static", embedder.model.name))) is None:
            suits = embedder.hardware.device == "cpu" and documents() > LARGE_CORPUS
            decided = plan.store.remember(key, b"true" if suits else b"false")
        static = decided == b"true"
    if not static:
        return space
    if embedder.hardware.precision == "int8":  # Whitening would magnify its rounding.
        embedder = embedder.in_fp32()
    label, teacher = "distilling a static model", replace(embedder, window_tokens=16, prompt="none")
    parts = plan.map(label, [partial(_embed_vocabulary, embedder=teacher, part=at) for at in range(_DISTILLING_TASKS)])
    distilled = plan.run(label, partial(_distil, embedder=teacher, parts=parts))
    return _space(plan, replace(embedder, prompt=None, is_static=True, distilled=distilled))


def _space(plan: Plan, embedder: Embedder) -> Space:
    task = partial(_survey, embedder=embedder, dimensions=plan.settings.embeddings.dimensions)
    return Space(embedder, *plan.run(f"loading {embedder.model.name}", task))


def _is_static(worker: Worker, *, model: Pretrained) -> bool:
    return read_recipe(model).is_static


def _agrees_with_fp32(worker: Worker, *, embedder: Embedder) -> bool:
    return probe.agree(
        lambda texts: _transformer(embedder.in_fp32()).embed(texts), lambda texts: _transformer(embedder).embed(texts)
    )


def _survey(worker: Worker, *, embedder: Embedder, dimensions: int | None) -> tuple[int, int, float]:
    encoder = _encoder(worker.store, embedder)
    if (width := dimensions or encoder.width) > encoder.width:
        raise CurationError(f"embeddings.dimensions is {width}, and the model's vectors have {encoder.width}")
    return encoder.width, width, probe.spread(lambda texts: cut(encoder.embed(texts), width))


def _embed_vocabulary(worker: Worker, *, embedder: Embedder, part: int) -> str:
    encoder = _transformer(embedder)
    tokens = np.array_split(np.arange(len(encoder.tokenizer)), _DISTILLING_TASKS)[part]
    return worker.store.put_file("token_vectors", "f16", encoder.embed_alone(tokens.tolist()).astype("<f2").tobytes())


def _distil(worker: Worker, *, embedder: Embedder, parts: list[str]) -> tuple[str, str]:
    store, encoder = worker.store, _transformer(embedder)
    table = distil(np.frombuffer(b"".join(map(store.file, parts)), "<f2").reshape(-1, encoder.width))
    tokenizer = encoder.tokenizer.backend_tokenizer.to_str().encode()
    return store.put_file("static_model", "json", tokenizer), store.put_file("static_model", "safetensors", table)


def _transformer(embedder: Embedder) -> Encoder:
    from curation_platform.models.encoder import Encoder

    return resident(Encoder, embedder.model, embedder.hardware, embedder.window_tokens, embedder.prompt)


def _load_distilled(store: Store, tokenizer: str, table: str, window_tokens: int) -> StaticEncoder:
    return StaticEncoder(store.file(tokenizer).decode(), store.file(table), window_tokens)


def _encoder(store: Store, embedder: Embedder) -> Encoder | StaticEncoder:
    if embedder.distilled:
        return resident(_load_distilled, store, *embedder.distilled, embedder.window_tokens)
    if embedder.is_static:
        return resident(load_static, embedder.model, embedder.window_tokens, embedder.prompt)
    return _transformer(embedder)


def window_measure(name: str, embedder: Embedder, most: int) -> Measure:
    """`embedding`: the vectors of up to `most` windows, end to end; one window is the opening.

    `legible`: whether the tokenizer could spell them all.
    """
    return Measure(name, 3, partial(_embed, embedder=embedder, most=most))


def _embed(store: Store, documents: pl.DataFrame, *, embedder: Embedder, most: int) -> pl.DataFrame:
    encoder = _encoder(store, embedder)
    size = int(embedder.window_tokens * _BYTES_A_TOKEN)
    counts, vectors, legible = [0], [np.empty(0, np.float16)], []
    for batch in documents.iter_slices(max(1, _WINDOWS_A_CALL // most)):
        windows = [spread_windows(text, size, most) for text in batch["text"]]
        counts += map(len, windows)
        texts = list(chain.from_iterable(windows))
        vectors.append((found := encoder.embed(texts)).astype(np.float16).ravel())
        legible += np.logical_and(found.any(axis=1), encoder.is_legible(texts)).tolist()
    ends = np.cumsum(counts)
    return pl.DataFrame(
        {
            "embedding": pa.LargeListArray.from_arrays(ends * encoder.width, np.concatenate(vectors)),
            "legible": pl.Series(pa.LargeListArray.from_arrays(ends, pa.array(legible, pa.bool_()))).list.all(),
        }
    )
