"""Muon (Jordan et al.), as `torch.optim.Muon` computes it, with matrices of one height taken together.

PyTorch's takes them one at a time, which for a small model is a sixth of a training step.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, cast

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: float) -> None:
        super().__init__(matrices, {"lr": lr, "dtype": torch.bfloat16})
        self._by_height: dict[int, list[Tensor]] = defaultdict(list)
        for matrix in self.param_groups[0]["params"]:
            self._by_height[min(matrix.shape)].append(matrix)
        # Each lies on its long side, padded with zeros, which stay zeros.
        self._momenta = {
            height: own[0].new_zeros(len(own), height, max(max(one.shape) for one in own))
            for height, own in self._by_height.items()
        }

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for height, matrices in self._by_height.items():
            gradients = torch.zeros_like(self._momenta[height])
            for matrix, padded in zip(matrices, gradients, strict=True):
                _within(padded, matrix).copy_(cast(Tensor, matrix.grad))
            momentum = self._momenta[height].lerp_(gradients, 1 - _MOMENTUM)
            updates = _orthogonal(gradients.lerp_(momentum, _MOMENTUM).to(self.param_groups[0]["dtype"]))
            for matrix, padded in zip(matrices, updates, strict=True):
                rate = self.param_groups[0]["lr"] * (len(matrix) / height) ** 0.5
                matrix.sub_(_within(padded, matrix), alpha=rate)


def _within(padded: Tensor, matrix: Tensor) -> Tensor:
    rows, columns = matrix.shape
    return padded[:, :rows].T if rows > columns else padded[:, :columns]


def _orthogonal(wide: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    wide = wide / wide.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = wide @ wide.mT
        wide = torch.baddbmm(wide, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return wide
