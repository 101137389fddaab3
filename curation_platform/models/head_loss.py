"""The output head and its loss in one step, for training: no more than a tile of logits ever exists."""

import math
from typing import Any

import torch
from torch import Tensor

# Logits exist only a tile at a time, which on a CPU stays in the cache.
TILE_LOGITS = {"cpu": 1 << 20, "mps": 1 << 25, "cuda": 1 << 27}
LOG2_E = math.log2(math.e)


class HeadLoss(torch.autograd.Function):
    """Cross-entropy of `states @ weight.T`, weighted by token. Its gradients are taken while each tile is at hand.

    The logits are not shifted by their maximum, which costs as much as the exponential: a model with one over 88
    has diverged, and its loss is then not finite.
    """

    @staticmethod
    def forward(
        context: Any, states: Tensor, weight: Tensor, labels: Tensor, shares: Tensor, dtype: torch.dtype
    ) -> Tensor:
        inputs, head, true_rows = (states * LOG2_E).to(dtype), weight.to(dtype), weight[labels]
        weighted, totals = states * shares[:, None], torch.empty_like(shares[:, None])
        expected_rows, to_weight = torch.empty_like(inputs), torch.zeros_like(weight)
        step = max(64, TILE_LOGITS[states.device.type] // len(weight))
        for first in range(0, len(states), step):
            tile = slice(first, first + step)
            odds = (inputs[tile] @ head.T).exp2_()
            totals[tile] = odds.sum(dim=1, keepdim=True)
            torch.mm(odds, head, out=expected_rows[tile])
            to_weight += odds.T @ (weighted[tile] / totals[tile]).to(dtype)
        to_states = (expected_rows / totals - true_rows) * shares[:, None]
        context.save_for_backward(to_states, to_weight.index_put_((labels,), -weighted, accumulate=True))
        return totals[:, 0].log() @ shares - (weighted * true_rows).sum()

    @staticmethod
    def backward(context: Any, *scales: Tensor) -> tuple[Tensor | None, ...]:
        return *(scales[0] * gradient for gradient in context.saved_tensors), None, None, None
