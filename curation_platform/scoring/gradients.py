"""Gradients of a model's loss, in the parameters of its linear layers."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from curation_platform.models.causal import CausalModel
from curation_platform.models.loss import batch_losses, over_rows
from curation_platform.models.vocabulary import Ids

Tensors = dict[str, Tensor]


def with_gradients[T](model: CausalModel, rows: Ids, work: Callable[[Tensor], T]) -> Iterator[T]:
    """A backward pass keeps every layer's activations and the logits, so its batches are smaller."""
    return (result for _, result in over_rows(model, rows, work, share=1 / 8))


def total(parts: Iterator[Tensors]) -> Tensors:
    sums = next(parts)
    for part in parts:
        for name, value in part.items():
            sums[name] += value
    return sums


def gradient_of(model: CausalModel, loss: Tensor) -> Tensors:
    parameters = model.linear_parameters()
    return dict(
        zip(parameters, torch.autograd.grad(loss, list(parameters.values()), materialize_grads=True), strict=True)
    )


def mean_gradient(model: CausalModel, rows: Ids) -> Tensors:
    """Of each row's summed loss."""
    return total(
        with_gradients(model, rows, lambda batch: gradient_of(model, batch_losses(model, batch).sum() / len(rows)))
    )


def dot(one: Tensors, other: Tensors) -> float:
    return sum(float((value * other[name]).sum()) for name, value in one.items())
