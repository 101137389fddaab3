"""What the trainer and the scores ask of a language model, whether it is trained here or published."""

from abc import ABC, abstractmethod

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F


class CausalModel(nn.Module, ABC):
    """`forward(ids)` gives the final states. The head is apart, so that callers can bound its memory."""

    first_id = 0  # The id that the head's first row predicts.
    soft_cap: float | None = None

    @abstractmethod
    def head(self) -> tuple[Tensor, Tensor | None]:
        """Its weight and bias."""

    @abstractmethod
    def optimizers(self) -> list[torch.optim.Optimizer]: ...

    def penalty(self) -> Tensor | float:
        """What training adds to the loss of the last forward pass."""
        return 0.0

    def repeated_blocks(self) -> list[nn.Module]:
        """Those worth compiling. They share their code, which compiles in a fraction of the whole model's time."""
        return []

    def capped(self, logits: Tensor) -> Tensor:
        return self.soft_cap * torch.tanh(logits / self.soft_cap) if self.soft_cap else logits

    def logits(self, states: Tensor) -> Tensor:
        return self.capped(F.linear(states, *self.head()))

    @property
    def device(self) -> torch.device:
        return self.head()[0].device

    def linear_layers(self) -> dict[str, nn.Module]:
        """Those that every token passes: the ones that influence is taken over."""
        layers = self.named_modules()
        return {name: layer for name, layer in layers if is_linear(layer) and not _is_routed(name)}

    def linear_parameters(self) -> dict[str, Tensor]:
        layers = self.linear_layers().items()
        return {f"{name}.{part}": value for name, layer in layers for part, value in layer.named_parameters()}

    def to_bytes(self) -> bytes:
        """The parameters that training changes."""
        trained = {name: value.detach().cpu() for name, value in self.named_parameters() if value.requires_grad}
        return safetensors.torch.save(trained)


def is_linear(layer: nn.Module) -> bool:
    return type(layer) is nn.Linear or is_transposed(layer)


def is_transposed(layer: nn.Module) -> bool:
    """GPT-2's `Conv1D` is a linear layer whose weight is (inputs, outputs)."""
    return type(layer).__name__ == "Conv1D"


def _is_routed(name: str) -> bool:
    return any(part in ("experts", "router", "gate") for part in name.split("."))
