"""Static embeddings: a text is the mean of its tokens' rows in a table. No network runs, and PyTorch is not loaded."""

import re
from collections.abc import Sequence
from pathlib import Path

import model2vec_rs
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from curation_platform.errors import CurationError, first_line
from curation_platform.models.hub import Pretrained
from curation_platform.models.sentence_recipe import UNKNOWN_SHARE, read_recipe

_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")
_NO_LETTER = "\U00010600"  # Of Linear A, which no vocabulary has.
_DISTILLED_WIDTH = 256
_COMMON_DIRECTIONS = 3  # They mostly tell scripts and languages apart.
_HALF_WEIGHT_RANK = 4000


class StaticEncoder:
    def __init__(self, tokenizer: str, table: bytes, window_tokens: int, prompt: str = "") -> None:
        """`table` is a safetensors file of Model2Vec or of sentence-transformers."""
        arrays = load(table)
        rows = arrays["embeddings" if "embeddings" in arrays else "embedding.weight"]
        self._model = model2vec_rs.StaticModel.from_arrays(
            tokenizer,
            rows if rows.dtype == np.int8 else rows.astype(np.float32, copy=False),
            normalize=True,
            weights=arrays["weights"].astype(np.float32) if "weights" in arrays else None,
            token_mapping=arrays["mapping"].astype(np.int64) if "mapping" in arrays else None,
            max_length=window_tokens,
        )
        self._prompt, self.width = prompt, rows.shape[1]
        self._alphabet = set(tokenizer)
        self._is_known: dict[str, bool] = {}

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Unit vectors; zeros for a text of no known tokens."""
        return self._model.encode([self._prompt + text for text in texts]).reshape(len(texts), self.width)

    def is_legible(self, texts: Sequence[str]) -> list[bool]:
        """Unknown tokens are dropped without a trace, so this asks about each character instead."""
        return [text.isascii() or self._unknown_characters(text) <= UNKNOWN_SHARE * len(text) for text in texts]

    def _unknown_characters(self, text: str) -> int:
        characters = set(_BEYOND_ASCII.findall(text))
        for character in characters - self._is_known.keys():
            self._is_known[character] = (
                not character.isalnum()
                or character in self._alphabet
                or bool(self._tokens(character) - self._tokens(_NO_LETTER))
            )
        return sum(text.count(character) for character in characters if not self._is_known[character])

    def _tokens(self, text: str) -> set[int]:
        return set(self._model.tokenizer.tokenize(text)[0].tolist())


def load_static(model: Pretrained, window_tokens: int, prompt: str | None = None) -> StaticEncoder:
    recipe = read_recipe(model, prompt)
    tokenizer, table = (Path.read_bytes(recipe.body.file(name)) for name in ("tokenizer.json", "model.safetensors"))
    try:
        return StaticEncoder(tokenizer.decode(), table, window_tokens, recipe.prompt)
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise CurationError(f"cannot load {model.name}: {first_line(error)}") from error


def distil(token_vectors: NDArray[np.floating]) -> bytes:
    """A table from what a Transformer makes of each token alone, after Model2Vec.

    The vectors are whitened. Vocabularies list common tokens first, and those weigh less.
    """
    centred = token_vectors.astype(np.float32)
    centred -= centred.mean(axis=0)
    variances, directions = np.linalg.eigh((centred.T @ centred).astype(np.float64))
    # A layer norm leaves directions that hold only rounding noise, which whitening would blow up.
    kept = np.flatnonzero(variances > 1e-4 * variances.mean())[::-1][_COMMON_DIRECTIONS:][:_DISTILLED_WIDTH]
    rows = centred @ (directions[:, kept] / np.sqrt(variances[kept])).astype(np.float32)
    scales = np.maximum(np.abs(rows).max(axis=1), 1e-12) / 127
    ranks = np.arange(1, len(rows) + 1)
    weights = scales / scales.mean() * ranks / (ranks + _HALF_WEIGHT_RANK)
    rows /= scales[:, None]
    return save({"embeddings": rows.round(out=rows).astype(np.int8), "weights": weights.astype(np.float32)})
