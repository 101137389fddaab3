"""EK-FAC (Grosse et al.): each linear layer's curvature, diagonal in a Kronecker product of two eigenbases."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from curation_platform.models.causal import CausalModel, is_transposed
from curation_platform.models.inference import linear
from curation_platform.models.loss import token_losses
from curation_platform.models.vocabulary import BOUNDARY, Ids
from curation_platform.scoring.gradients import Tensors, with_gradients

_DAMPING = 0.1  # Of a layer's mean eigenvalue.


def fit_curvature(model: CausalModel, rows: Ids, seed: int | None) -> Tensors:
    """For each linear layer, its two eigenbases and the corrected eigenvalues.

    Labels are sampled from the model. With no seed they are the text's own: the empirical Fisher.
    """
    covariances: Tensors = {}
    for name, inputs, gradients in _layer_signals(model, rows, seed):
        for side, values in (("inputs", inputs), ("outputs", gradients)):
            columns = values.flatten(0, 1).T.contiguous()
            _accumulate(covariances, f"{name}.{side}", linear(columns, columns))
    # In float64, which Apple's GPUs lack.
    wide = "cuda" if model.device.type == "cuda" else "cpu"
    rotations = {}
    while covariances:
        key, covariance = covariances.popitem()
        rotations[key] = torch.linalg.eigh(covariance.to(wide).double())[1].T.float().contiguous().to(model.device)
    factors: Tensors = {}
    for name, inputs, gradients in _layer_signals(model, rows, seed):
        rotated = linear(gradients, rotations[f"{name}.outputs"]).mT @ linear(inputs, rotations[f"{name}.inputs"])
        _accumulate(factors, f"{name}.eigenvalues", rotated.square_().sum(dim=0) / len(rows))
    return factors | {key: rotations.pop(key).T.contiguous() for key in list(rotations)}


def _accumulate(sums: Tensors, key: str, value: Tensor) -> None:
    sums[key] = sums[key].add_(value) if key in sums else value


def _layer_signals(model: CausalModel, rows: Ids, seed: int | None) -> Iterator[tuple[str, Tensor, Tensor]]:
    """For each batch and linear layer: its inputs, with a 1 for a bias, and the loss's gradient at its outputs."""
    layers: dict[str, Any] = model.linear_layers()
    seen: dict[str, tuple[Tensor, Tensor]] = {}
    hooks = [
        layer.register_forward_hook(lambda _, given, made, name=name: seen.update({name: (given[0], made)}))
        for name, layer in layers.items()
    ]
    generator = None if seed is None else torch.Generator(model.device).manual_seed(seed)

    def backward(batch: Tensor) -> tuple[Tensor, ...]:
        logits, labels = model.logits(model(batch[:, :-1])), batch[:, 1:]
        if generator is not None:
            cumulative = logits.detach().softmax(dim=-1).cumsum_(dim=-1)
            draws = torch.rand((*labels.shape, 1), generator=generator, device=model.device)
            sampled = torch.searchsorted(cumulative, draws * cumulative[..., -1:]).squeeze(-1) + model.first_id
            labels = sampled.masked_fill(labels == BOUNDARY, BOUNDARY)
        found = torch.autograd.grad(token_losses(model, logits, labels).sum(), [made for _, made in seen.values()])
        # Some models flatten a batch before a layer.
        return tuple(gradient.reshape(*labels.shape, -1) for gradient in found)

    try:
        for gradients in with_gradients(model, rows, backward):
            for (name, (given, _)), gradient in zip(seen.items(), gradients, strict=True):
                inputs = given.detach().reshape(*gradient.shape[:2], -1)
                yield name, inputs if layers[name].bias is None else F.pad(inputs, (0, 1), value=1), gradient
    finally:
        for hook in hooks:
            hook.remove()


def precondition(model: CausalModel, factors: Tensors, gradient: Tensors) -> Tensors:
    """(G + λI)⁻¹g."""
    direction = {}
    for name, layer in model.linear_layers().items():
        if f"{name}.inputs" not in factors:
            continue  # The model uses this layer's weights without calling it.
        inputs, outputs, eigenvalues = (
            factors[f"{name}.{part}"].to(model.device) for part in ("inputs", "outputs", "eigenvalues")
        )
        weight, bias = gradient[f"{name}.weight"], gradient.get(f"{name}.bias")
        matrix = weight.T if is_transposed(layer) else weight
        matrix = matrix if bias is None else torch.cat([matrix, bias[:, None]], dim=1)
        damped = (eigenvalues + _DAMPING * eigenvalues.mean()).clamp(min=1e-30)
        matrix = outputs @ (outputs.T @ matrix @ inputs / damped) @ inputs.T
        if bias is not None:
            matrix, direction[f"{name}.bias"] = matrix[:, :-1], matrix[:, -1]
        direction[f"{name}.weight"] = matrix.T if is_transposed(layer) else matrix
    return direction
