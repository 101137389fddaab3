"""Make a model fast where no gradient is needed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from curation_platform.models.causal import is_linear, is_transposed
from curation_platform.models.hardware import Precision, float_type

# On AMD processors, the BLAS that PyTorch calls leaves AVX-512 unused, and oneDNN is twice as fast.
_PREFERS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if _PREFERS_ONEDNN and inputs.is_cpu and inputs.dtype == torch.float32 and inputs.numel():
        found: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
        return found
    return F.linear(inputs, weight, bias)


def multiplier(weight: Tensor, bias: Tensor | None, precision: Precision) -> Callable[[Tensor], Tensor]:
    """A linear layer that multiplies in `precision`, and answers in the type of its input."""
    if precision == "int8":
        from curation_platform.models.int8 import Int8Linear

        return Int8Linear(weight, bias)
    dtype = float_type(precision)
    return partial(_product, weight=weight.to(dtype).contiguous(), bias=None if bias is None else bias.to(dtype))


def freeze(model: nn.Module, precision: Precision = "fp32") -> None:
    """From here on the model only scores. Its products are taken in `precision`, and all else stays as it is."""
    layers: list[Any] = [layer for layer in model.requires_grad_(False).modules() if is_linear(layer)]
    for layer in layers:
        layer.forward = multiplier(layer.weight.T if is_transposed(layer) else layer.weight, layer.bias, precision)


def fused(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled for a GPU, where passes over memory cost more than the products. With no C compiler it runs as it is."""
    torch._dynamo.config.suppress_errors = True
    return torch.compile(function, dynamic=True)


def _product(inputs: Tensor, *, weight: Tensor, bias: Tensor | None) -> Tensor:
    return linear(inputs.to(weight.dtype), weight, bias).to(inputs.dtype)
