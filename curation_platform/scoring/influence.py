"""Influence, scored by forward passes.

With g the target's mean gradient, v = (G + λI)⁻¹g. A text's influence is v·∇L, which is the slope
of its loss along v: one more forward pass, at θ + εv, gives it with no backward pass.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from curation_platform.models.causal import CausalModel
from curation_platform.models.vocabulary import BOUNDARY, Ids
from curation_platform.scoring.gradients import Tensors, dot, mean_gradient

# ‖εv‖ over ‖θ‖, in the order tried. Too large a step drowns in the loss's curvature, and too small a one in rounding.
STEPS = (1e-3, 1e-4, 1e-5)


@torch.no_grad()
def step_along(model: CausalModel, direction: Tensors, step: float = STEPS[0]) -> float:
    """Move the model to θ + εv, and return ε."""
    parameters = model.linear_parameters()
    epsilon = step * float((dot(parameters, parameters) / dot(direction, direction)) ** 0.5)
    for name, value in direction.items():
        parameters[name].add_(value, alpha=epsilon)
    return epsilon


def exact_slopes(model: CausalModel, direction: Tensors, rows: Ids) -> NDArray[np.float64]:
    """v·∇L of each row by a backward pass, to check the forward passes against."""
    # The last of the packed rows can have nothing to predict.
    slopes = (dot(direction, mean_gradient(model, row[None])) if (row[1:] != BOUNDARY).any() else 0.0 for row in rows)
    return np.fromiter(slopes, np.float64)
