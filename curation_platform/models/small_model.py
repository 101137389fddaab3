"""The small models that are trained here: one pre-norm skeleton, with tied embeddings and no biases."""

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from curation_platform.models.causal import CausalModel
from curation_platform.models.mixers import Attention, LinearAttention, Mamba, Retention, norm
from curation_platform.models.muon import Muon
from curation_platform.models.recipe import Recipe

_MIXERS = {
    "transformer": Attention,
    "mamba": Mamba,
    "retnet": Retention,
    "linear_attention": LinearAttention,
    "moe": Attention,
}
_EXPERTS, _CHOSEN = 4, 2
_BALANCE_WEIGHT = 0.01


class Experts(nn.Module):
    """Each token goes to two of four. None is dropped for capacity, so no token depends on its batch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.router = nn.Linear(width, _EXPERTS, bias=False)
        self.ups = nn.ModuleList(nn.Linear(width, 2 * width, bias=False) for _ in range(_EXPERTS))
        self.downs = nn.ModuleList(_zeroed(nn.Linear(2 * width, width, bias=False)) for _ in range(_EXPERTS))
        self.imbalance: Tensor | float = 0.0

    def forward(self, states: Tensor) -> Tensor:
        tokens = states.flatten(0, 1)
        odds = self.router(tokens).float().softmax(dim=-1)
        weights, chosen = odds.topk(_CHOSEN, dim=-1)
        weights = weights / weights.sum(dim=-1, keepdim=True)
        update = torch.zeros_like(tokens)
        for expert, (up, down) in enumerate(zip(self.ups, self.downs, strict=True)):
            rows, places = torch.where(chosen == expert)
            # Padded to few shapes, since oneDNN compiles and keeps a kernel for each.
            routed = F.pad(tokens.index_select(0, rows), (0, 0, 0, -len(rows) % 64))
            update.index_add_(0, rows, down(F.gelu(up(routed)))[: len(rows)] * weights[rows, places, None])
        # The Switch Transformer's loss: 1 when the load is even.
        self.imbalance = _EXPERTS * odds.mean(dim=0)[chosen].mean()
        return update.view_as(states)


def _zeroed(layer: nn.Linear) -> nn.Linear:
    """So that each block starts as the identity."""
    nn.init.zeros_(layer.weight)
    return layer


class Block(nn.Module):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        width, self.architecture = recipe.width, recipe.architecture
        self.mixer = _MIXERS[recipe.architecture](width, recipe.context)
        _zeroed(self.mixer.output)
        if recipe.architecture == "moe":
            self.experts = Experts(width)
        elif recipe.architecture != "mamba":  # Its gated mixer is its feed-forward layer too.
            self.up = nn.Linear(width, 4 * width, bias=False)
            self.down = _zeroed(nn.Linear(4 * width, width, bias=False))

    def forward(self, states: Tensor) -> Tensor:
        mixed: Tensor = states + self.mixer(norm(states))
        if self.architecture == "mamba":
            return mixed
        normed = norm(mixed)
        update: Tensor = self.experts(normed) if self.architecture == "moe" else self.down(F.gelu(self.up(normed)))
        return mixed + update


class LanguageModel(CausalModel):
    def __init__(self, recipe: Recipe, vocabulary_size: int, seed: int = 0) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.embedding = nn.Embedding(vocabulary_size, recipe.width)
            nn.init.normal_(self.embedding.weight, std=0.03)
            self.blocks = nn.Sequential(*(Block(recipe) for _ in range(recipe.layers)))

    def forward(self, ids: Tensor) -> Tensor:
        return norm(self.blocks(norm(self.embedding(ids))))

    def head(self) -> tuple[Tensor, None]:
        return self.embedding.weight, None

    def penalty(self) -> Tensor | float:
        return _BALANCE_WEIGHT * sum(part.imbalance for part in self.modules() if isinstance(part, Experts))

    def optimizers(self) -> list[torch.optim.Optimizer]:
        # Muon on the matrices gives 0.06 bits per byte less than AdamW on runs this short.
        matrices = [value for value in self.blocks.parameters() if value.ndim == 2]
        others = [self.embedding.weight, *(value for value in self.blocks.parameters() if value.ndim != 2)]
        return [
            torch.optim.AdamW(others, 1.28 / self.embedding.embedding_dim, (0.9, 0.95), weight_decay=0, fused=True),
            Muon(matrices, lr=0.01),
        ]

    @classmethod
    def from_bytes(cls, weights: bytes, recipe: Recipe, device: str) -> LanguageModel:
        state = safetensors.torch.load(weights)
        model = cls(recipe, len(state["embedding.weight"]))
        model.load_state_dict(state)
        return model.to(device)
