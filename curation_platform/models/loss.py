"""Loss of rows of tokens under a model. Boundaries and padding are not predicted."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from curation_platform.models.batching import BATCH_TOKENS, Members, in_batches
from curation_platform.models.causal import CausalModel
from curation_platform.models.hardware import LossPrecision, Precision, float_type
from curation_platform.models.head_loss import LOG2_E, TILE_LOGITS
from curation_platform.models.inference import freeze, fused, multiplier
from curation_platform.models.vocabulary import BOUNDARY, Ids


def over_rows[T](
    model: CausalModel, rows: Ids, work: Callable[[Tensor], T], share: float = 1
) -> Iterator[tuple[Members, T]]:
    """`work` on batches of `share` times the usual size, each cut after its longest row."""
    lengths = ((rows[:, 1:] != BOUNDARY) * np.arange(1, rows.shape[1], dtype=np.int32)).max(axis=1, initial=0)

    def on_batch(members: Members) -> T:
        return work(torch.from_numpy(rows[members, : lengths[members[0]] + 1]).to(model.device).long())

    return in_batches(lengths, max(BATCH_TOKENS["cpu"], int(share * BATCH_TOKENS[model.device.type])), on_batch)


def token_losses(model: CausalModel, logits: Tensor, labels: Tensor) -> Tensor:
    classes, ignored = labels.flatten() - model.first_id, BOUNDARY - model.first_id
    return F.cross_entropy(logits.flatten(0, 1), classes, ignore_index=ignored, reduction="none").view(labels.shape)


def batch_losses(model: CausalModel, batch: Tensor) -> Tensor:
    """The plain form, for gradients."""
    return token_losses(model, model.logits(model(batch[:, :-1])), batch[:, 1:])


class Scorer:
    """Losses without gradients. It takes the model over."""

    def __init__(self, model: CausalModel, precision: LossPrecision = "fp32") -> None:
        self._model = model
        weight, self._bias = (part if part is None else part.detach() for part in model.head())
        assert weight is not None
        # A row that all of the head shares changes no probability, but it can be large enough to ruin bf16.
        self._weight = weight.clone() if model.soft_cap else weight - weight.mean(dim=0)
        head: Precision = "fp32" if precision == "fp32" else "bf16"
        self._dtype = float_type(head)
        step = TILE_LOGITS[model.device.type] // BATCH_TOKENS[model.device.type]
        tiles = (slice(first, first + step) for first in range(0, len(weight), step))
        self._tiles = [(tile, multiplier(self._weight[tile], None, head)) for tile in tiles]
        self._other_odds = _other_odds
        if precision == "bf16" and model.device.type != "cpu":
            # A GPU gains as much from attention in bf16. Buffers stay, since rounded frequencies ruin positions.
            for value in model.requires_grad_(False).parameters():
                value.data = value.data.bfloat16()
        else:
            freeze(model, "bf16" if precision == "bf16" else "fp32")
        if head == "bf16" and model.device.type == "cuda":
            self._other_odds = fused(_other_odds)
            for block in model.repeated_blocks() if precision == "bf16" else ():
                block.forward = fused(block.forward)

    @torch.inference_mode()
    def row_nats(self, rows: Ids) -> NDArray[np.float64]:
        """Each row's summed loss."""
        # Into one array: a small result kept from each batch pins the heap, and memory grows with the rows.
        sums = np.zeros(len(rows))
        for members, nats in over_rows(self._model, rows, self._batch_nats):
            sums[members] = nats.cpu().double().sum(dim=1).numpy()
        return sums

    def _batch_nats(self, batch: Tensor) -> Tensor:
        model, counted = self._model, torch.where(batch[:, 1:] != BOUNDARY)
        states, classes = model(batch[:, :-1])[counted].float(), batch[:, 1:][counted] - model.first_id
        # The true token's logit is taken in fp32, and the others are summed relative to it.
        true = (states * self._weight[classes]).sum(dim=1) + (0 if self._bias is None else self._bias[classes])
        shift = -LOG2_E * model.capped(true)[:, None]
        states, others = states.to(self._dtype), torch.zeros_like(true)
        for tile, multiply in self._tiles:
            logits = multiply(states) if self._bias is None else multiply(states) + self._bias[tile]
            logits = model.capped(logits.float()) if model.soft_cap else logits
            others += self._other_odds(logits, shift, classes[:, None] - tile.start)
        others.clamp_(0, torch.finfo(others.dtype).max)  # No token costs more than 89 nats.
        return torch.zeros(batch[:, 1:].shape, device=model.device).index_put_(counted, others.log1p())


def _other_odds(logits: Tensor, shift: Tensor, own: Tensor) -> Tensor:
    """Each row's summed odds but for its `own` column, which can lie outside this tile."""
    odds, column = logits.float(), own.clamp(0, logits.shape[1] - 1)
    odds = odds.mul_(LOG2_E).add_(shift).exp2_()
    return odds.sum(dim=1) - torch.where(column == own, odds.gather(1, column), 0)[:, 0]
