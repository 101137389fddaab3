"""Sample text from a small Transformer."""

import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from curation_platform.models.mixers import Attention
from curation_platform.models.small_model import LanguageModel
from curation_platform.models.vocabulary import BOUNDARY, Ids

_BATCH_ROWS = {"cpu": 128, "mps": 512, "cuda": 4096}


class _Remembering:
    """An attention layer's `mix` for one position at a time, which keeps the keys and values before it."""

    def __init__(self, layer: Attention) -> None:
        self._layer, self._cos, self._sin, self._at = layer, layer.cos, layer.sin, 0
        self._past = torch.empty(0)

    def __call__(self, heads: Tensor) -> Tensor:
        if not self._at:
            self._past = heads.new_empty(2, *heads.shape[1:3], len(self._cos), heads.shape[-1])
        self._layer.cos, self._layer.sin = self._cos[self._at :], self._sin[self._at :]
        queries, keys = self._layer.rotated(heads[:2])
        self._past[:, :, :, self._at] = torch.stack([keys, heads[2]])[:, :, :, 0]
        self._at += 1
        return F.scaled_dot_product_attention(queries, *self._past[:, :, :, : self._at])


def stepwise(model: LanguageModel) -> LanguageModel:
    """A copy that is called on one column of ids after another."""
    stepping = copy.deepcopy(model)
    for layer in stepping.modules():
        if isinstance(layer, Attention):
            layer.mix = _Remembering(layer)  # type: ignore[method-assign]
    return stepping


@torch.inference_mode()
def sample(model: LanguageModel, texts: int, length: int, seed: int) -> Ids:
    """Texts of `length` tokens, at temperature 1 and with no token cut off: either would hasten a collapse."""
    draws = torch.from_numpy(np.random.default_rng(seed).random((texts, length), np.float32)).to(model.device)
    parts = []
    for batch in draws.split(_BATCH_ROWS[model.device.type]):
        stepping, ids = stepwise(model), [torch.full((len(batch), 1), BOUNDARY, device=model.device)]
        for draw in batch.T:
            ends = model.logits(stepping(ids[-1])[:, 0])[:, 1:].softmax(dim=-1).cumsum(dim=-1)
            # `torch.multinomial` draws a random number for every token of the vocabulary.
            ids.append(1 + torch.searchsorted(ends, draw[:, None] * ends[:, -1:]))
        parts.append(torch.cat(ids[1:], dim=1))
    return torch.cat(parts).cpu().numpy().astype(np.int32)
