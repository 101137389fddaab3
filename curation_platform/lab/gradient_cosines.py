"""Whether a text and its transform teach a model the same thing (Kazdan et al.)."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from curation_platform.lab.fitting import Array
from curation_platform.models.causal import CausalModel
from curation_platform.models.vocabulary import Tokenizing
from curation_platform.scoring.gradients import Tensors, mean_gradient

SKETCH = 1 << 18  # A larger gradient is folded to this size, which moves a cosine by about 0.002.


def sketch(gradient: Tensors, size: int = SKETCH) -> Tensor:
    """A unit vector. With random signs, folding keeps inner products in expectation (a count sketch)."""
    flat = torch.cat([part.flatten() for part in gradient.values()]).float()
    if len(flat) > size:
        flat = F.pad(flat.mul_(_signs(len(flat), flat.device)), (0, -len(flat) % size)).view(-1, size).sum(dim=0)
    return F.normalize(flat, dim=0).cpu()


@cache
def _signs(count: int, device: torch.device) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).integers(0, 2, count, np.int8) * 2 - 1).to(device)


class Gradients:
    """Of the model as it is now, in its linear layers, on each text's first `context` tokens."""

    def __init__(self, model: CausalModel, tokenizer: Tokenizing, context: int) -> None:
        self._model, self._tokenizer, self._context = model, tokenizer, context
        self._originals: dict[str, Tensor] = {}

    def cosines(self, texts: Sequence[str], transformed: Sequence[str]) -> Array:
        """Row i, column j: text i against the transform of text j."""
        self._originals |= {text: self._of(text) for text in texts if text not in self._originals}
        originals = torch.stack([self._originals[text] for text in texts])
        return np.stack([(originals @ self._of(text)).double().numpy() for text in transformed], axis=1)

    def _of(self, text: str) -> Tensor:
        ids, _ = self._tokenizer.opening(text, self._context)
        return sketch(mean_gradient(self._model, np.pad(ids, (1, 0))[None]))
