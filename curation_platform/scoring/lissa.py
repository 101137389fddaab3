"""LiSSA (Agarwal et al.): (G + λI)⁻¹g by a recursion over Gauss-Newton products."""

from collections.abc import Callable
from itertools import cycle

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from curation_platform.errors import CurationError
from curation_platform.models.causal import CausalModel
from curation_platform.models.vocabulary import BOUNDARY, Ids
from curation_platform.scoring.gradients import Tensors, dot, gradient_of, total, with_gradients

Product = Callable[[Tensors], Tensors]

_STEPS, _POWER_STEPS, _TOKENS_A_STEP = 300, 12, 1024
# One batch's largest eigenvalue can be well over the next one's.
_MARGIN = 2.0
# λ over c. The recursion then forgets its start in about 100 steps.
_DAMPING = 0.01


def gauss_newton_product(model: CausalModel, rows: Ids, vector: Tensors) -> Tensors:
    """Jᵀ(diag p − ppᵀ)Jv, as a mean over the rows."""
    parameters = {name: value.detach() for name, value in model.linear_parameters().items()}

    def on_batch(batch: Tensor) -> Tensors:
        def logits_at(values: Tensors) -> Tensor:
            return model.logits(torch.func.functional_call(model, values, batch[:, :-1]))

        with sdpa_kernel(SDPBackend.MATH), torch.no_grad():  # The fused kernels have no forward derivative.
            logits, change = torch.func.jvp(logits_at, (parameters,), ({name: vector[name] for name in parameters},))[
                :2
            ]
        odds = logits.softmax(dim=-1) * (batch[:, 1:, None] != BOUNDARY)
        curved = odds * (change - (odds * change).sum(dim=-1, keepdim=True))
        return gradient_of(model, (model.logits(model(batch[:, :-1])) * curved).sum() / len(rows))

    return total(with_gradients(model, rows, on_batch))


def largest_eigenvalue(product: Product, start: Tensors) -> float:
    vector, sizes = start, []
    for _ in range(_POWER_STEPS):
        size = dot(vector, vector) ** 0.5
        vector = product({name: value / size for name, value in vector.items()})
        sizes.append(dot(vector, vector) ** 0.5)
    return float(max(sizes))


def lissa(product: Product, gradient: Tensors, damping: float, scale: float, steps: int) -> Tensors:
    """h ← g + (I − (G + λI)/c)h. The answer is the mean of h/c over the last third, which evens out the batches."""
    estimate, answer = dict(gradient), {name: torch.zeros_like(value) for name, value in gradient.items()}
    size, averaged = dot(gradient, gradient), -(-steps // 3)
    for step in range(steps):
        curved = product(estimate)
        estimate = {
            name: gradient[name] + (1 - damping / scale) * h - curved[name] / scale for name, h in estimate.items()
        }
        # While c is large enough, no step adds more than g.
        if not dot(estimate, estimate) <= 1.01 * (step + 2) ** 2 * size:
            raise CurationError(f"LiSSA diverged at step {step + 1}; use scoring.curvature=ekfac")
        if step >= steps - averaged:
            for name, value in estimate.items():
                answer[name] += value / (scale * averaged)
    return answer


def solve(model: CausalModel, rows: Ids, gradient: Tensors) -> Tensors:
    """Each step takes the next of the rows, which come in random order."""
    batches = cycle(np.array_split(rows, max(1, min(len(rows), rows.size // _TOKENS_A_STEP))))

    def product(vector: Tensors) -> Tensors:
        return gauss_newton_product(model, next(batches), vector)

    scale = _MARGIN * largest_eigenvalue(product, gradient)
    return lissa(product, gradient, _DAMPING * scale, scale, _STEPS)
