"""The kind and size of a small language model, and the length of its training."""

from dataclasses import dataclass

ARCHITECTURES = ("transformer", "mamba", "retnet", "linear_attention", "moe")


@dataclass(frozen=True)
class Recipe:
    width: int
    layers: int
    context: int
    tokens: int
    architecture: str = "transformer"

    @property
    def batch_size(self) -> int:
        """Sequences a step. Runs this short gain more from many steps than from large ones."""
        return max(8, min(128, self.tokens // (2000 * self.context)))
