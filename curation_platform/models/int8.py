"""Products in 8-bit integers, which a processor with no bf16 instructions takes twice as fast as fp32.

Each token is rounded by a scale of its own, so its result does not depend on the others in its batch.
"""

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

_ZERO = 128
_WEIGHT_LEVELS = 63  # AVX2 adds two products in 16 bits, which weights of a full 8 bits would overflow.


class Int8Linear:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._scales = weight.abs().amax(dim=1).clamp(min=1e-30) / _WEIGHT_LEVELS
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._bias = torch.zeros(len(weight)) if bias is None else bias
        levels = (weight / self._scales[:, None]).round_().to(torch.int8)
        self._weight = torch.ops.onednn.qlinear_prepack(levels.contiguous(), None)  # It ignores strides.

    def __call__(self, inputs: Tensor) -> Tensor:
        levels, scales = map(torch.from_numpy, _rounded(inputs.reshape(-1, inputs.shape[-1]).contiguous().numpy()))
        sums: Tensor = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, _ZERO, self._weight, self._scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, sums, scales, out=sums).view(*inputs.shape[:-1], len(self._bias))


@njit(cache=True, nogil=True, error_model="numpy")
def _rounded(rows: NDArray[np.float32]) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """In one pass over memory. PyTorch's four would cost a third of the product."""
    levels, scales = np.empty(rows.shape, np.uint8), np.empty((len(rows), 1), np.float32)
    bits, largest = rows.view(np.int32), scales.view(np.int32)
    for row in range(len(rows)):
        # Floats with no sign order as their bits do, and a maximum of integers takes vector instructions.
        most = np.int32(1 << 27)  # About 4e-34, so that a row of zeros has a scale.
        for at in range(rows.shape[1]):
            most = max(most, np.int32(bits[row, at] & 0x7FFFFFFF))
        largest[row, 0] = most
        scales[row, 0] /= np.float32(127)
        inverse = np.float32(1) / scales[row, 0]
        for at in range(rows.shape[1]):
            levels[row, at] = np.int32(rows[row, at] * inverse + np.float32(_ZERO + 0.5))
    return levels, scales
