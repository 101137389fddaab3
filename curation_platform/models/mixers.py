"""The layers that mix a sequence's positions: attention, and three recurrences that share one chunked form."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HEAD_WIDTH = 32
_CHUNK = 32
_PLAIN_ATTENTION = 256  # Positions up to which, on a CPU, plain products train faster than the fused kernel.
_STATE, _CONVOLUTION = 16, 4


def norm(states: Tensor) -> Tensor:
    return F.rms_norm(states, states.shape[-1:], eps=1e-6)


def decayed_sums(queries: Tensor, keys: Tensor, values: Tensor, log_decay: Tensor) -> Tensor:
    """y_t = q_t·S_t, where S_t = a_t·S_{t−1} + k_tᵀv_t: matrix products within a chunk, and a state between chunks.

    The first three are (batch, head, position, width), and ln a is (batch, head, position). Ones broadcast.
    """
    length = values.shape[2]
    queries, keys, values, log_decay = (
        F.pad(part, (0, 0, 0, -length % _CHUNK)).unflatten(2, (-1, _CHUNK))
        for part in (queries, keys, values, log_decay[..., None])
    )
    decayed = log_decay.float().cumsum(dim=-2)
    causal = torch.ones(_CHUNK, _CHUNK, dtype=torch.bool, device=values.device).tril()
    weights = (decayed - decayed.mT).clamp(max=0).exp() * causal
    within = ((queries @ keys.mT) * weights).to(values.dtype) @ values
    whole = decayed[..., -1:, :]
    added = (keys * (whole - decayed).exp()).mT.to(values.dtype) @ values
    states = [torch.zeros_like(added[:, :, 0])]
    for chunk in range(added.shape[2] - 1):
        states.append(states[-1] * whole[:, :, chunk].exp() + added[:, :, chunk])
    before = (queries * decayed.exp()) @ torch.stack(states, dim=2)
    return (within + before).flatten(2, 3)[:, :, :length]


class _Heads(nn.Module, ABC):
    """One projection into `parts` sets of heads, and one back."""

    cos: Tensor
    sin: Tensor

    def __init__(self, width: int, context: int, parts: int = 3) -> None:
        super().__init__()
        self.inputs = nn.Linear(width, parts * width, bias=False)
        self.output = nn.Linear(width, width, bias=False)
        angles = torch.outer(torch.arange(context), 1000.0 ** -torch.linspace(0, 1, HEAD_WIDTH // 2))
        self.register_buffer("cos", angles.cos().repeat(1, 2), persistent=False)
        self.register_buffer("sin", torch.cat([-angles.sin(), angles.sin()], dim=1), persistent=False)

    def forward(self, states: Tensor) -> Tensor:
        batch, length, width = states.shape
        heads = self.inputs(states).view(batch, length, -1, width // HEAD_WIDTH, HEAD_WIDTH).permute(2, 0, 3, 1, 4)
        output: Tensor = self.output(self.mix(heads).transpose(1, 2).reshape(batch, length, width))
        return output

    @abstractmethod
    def mix(self, heads: Tensor) -> Tensor: ...

    def rotated(self, heads: Tensor) -> Tensor:
        cos, sin = (part[: heads.shape[-2]].to(heads.dtype) for part in (self.cos, self.sin))
        return torch.addcmul(heads * cos, heads.roll(HEAD_WIDTH // 2, -1), sin)


class Attention(_Heads):
    def mix(self, heads: Tensor) -> Tensor:
        queries, keys = self.rotated(heads[:2])
        if not (queries.is_cpu and queries.requires_grad and queries.shape[2] <= _PLAIN_ATTENTION):
            return F.scaled_dot_product_attention(queries, keys, heads[2], is_causal=True)
        future = queries.new_full(queries.shape[2:3] * 2, -math.inf).triu(1)
        scores = torch.baddbmm(future, queries.flatten(0, 1), keys.flatten(0, 1).mT, alpha=HEAD_WIDTH**-0.5)
        return scores.softmax(dim=-1).view(*queries.shape[:3], -1) @ heads[2]


class Retention(_Heads):
    """RetNet's multi-scale retention (Sun et al.): a fixed decay and a norm for each head, and a swish gate."""

    def __init__(self, width: int, context: int) -> None:
        super().__init__(width, context, parts=4)

    def mix(self, heads: Tensor) -> Tensor:
        queries, keys = self.rotated(heads[:2])
        log_decay = torch.log1p(-(2.0 ** (-5.0 - torch.arange(heads.shape[2], device=heads.device))))
        log_decay = log_decay[None, :, None].expand(1, -1, heads.shape[3])
        return norm(decayed_sums(queries, keys * HEAD_WIDTH**-0.5, heads[2], log_decay)) * F.silu(heads[3])


class LinearAttention(_Heads):
    """Katharopoulos et al., with elu + 1 as the feature map. As in RoFormer, positions rotate only the numerator."""

    def mix(self, heads: Tensor) -> Tensor:
        features = F.elu(heads[:2]) + 1
        queries, keys = self.rotated(features)
        sums = decayed_sums(queries, keys, heads[2], heads.new_zeros(1, 1, heads.shape[3]))
        return sums / ((features[0] * features[1].cumsum(dim=2)).sum(dim=-1, keepdim=True) + 1e-6)


class Mamba(nn.Module):
    """Mamba-2 (Dao and Gu): a short convolution, then a state whose decay, input and readout depend on the token."""

    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        self.inner, heads = 2 * width, width // HEAD_WIDTH
        convolved = self.inner + 2 * _STATE
        self.inputs = nn.Linear(width, self.inner + convolved + heads, bias=False)
        self.output = nn.Linear(self.inner, width, bias=False)
        self.taps = nn.Parameter((torch.rand(_CONVOLUTION, 1, convolved) * 2 - 1) * _CONVOLUTION**-0.5)
        self.step_bias = nn.Parameter(torch.logspace(-2, -1, heads).expm1().log())
        self.log_rate = nn.Parameter(torch.linspace(0, math.log(16), heads))
        self.skip = nn.Parameter(torch.ones(heads))

    def forward(self, states: Tensor) -> Tensor:
        length, heads = states.shape[1], len(self.skip)
        gate, raw, step = self.inputs(states).split([self.inner, self.inner + 2 * _STATE, heads], dim=-1)
        # Shifted products, which on a CPU are several times as fast as a depthwise convolution.
        padded, taps = F.pad(raw, (0, 0, _CONVOLUTION - 1, 0)), self.taps.to(raw.dtype)
        convolved = raw * taps[-1]
        for at in range(_CONVOLUTION - 1):
            convolved = torch.addcmul(convolved, padded[:, at : at + length], taps[at])
        values, keys, queries = F.silu(convolved).split([self.inner, _STATE, _STATE], dim=-1)
        values = values.unflatten(-1, (heads, -1)).transpose(1, 2)
        step = F.softplus(step + self.step_bias).mT
        sums = decayed_sums(
            queries[:, None], keys[:, None] * step[..., None], values, -step * self.log_rate.exp()[:, None]
        )
        mixed = torch.addcmul(sums, values, self.skip[:, None, None].to(sums.dtype)).transpose(1, 2).flatten(2)
        output: Tensor = self.output(norm(mixed * F.silu(gate)))
        return output
