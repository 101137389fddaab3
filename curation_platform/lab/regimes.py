"""Ways to train other than one plain pass. Each takes as many steps as that would, with the one trainer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import BatchSampler

from curation_platform.lab.samplers import CurriculumSampler, SelfChoiceSampler
from curation_platform.models.causal import CausalModel
from curation_platform.models.hardware import Precision
from curation_platform.models.loss import batch_losses, over_rows, token_losses
from curation_platform.models.recipe import Recipe
from curation_platform.models.training import descend, draw_rows, mean_loss
from curation_platform.models.vocabulary import BOUNDARY, Ids
from curation_platform.proxy.runs import Curve

EPOCHS = 3
_DIVERSITY_WEIGHT = 0.1


def gradient_overlap(model: CausalModel, states: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
    """The mean cos² between the sequences' gradients in the output matrix.

    That gradient is Σ (softmax − one-hot) ⊗ state, so it can be trained on with no second backward pass.
    """
    counted, classes = (labels != BOUNDARY)[..., None], (labels - model.first_id).clamp(min=0)[..., None]
    errors = logits.float().softmax(dim=-1).scatter_add(2, classes, -torch.ones_like(classes, dtype=torch.float32))
    gradients = F.normalize((errors.mT @ (states * counted)).float().flatten(1), dim=1)
    squares = (gradients @ gradients.T).float().square()
    return (squares.sum() - squares.trace()) / max(len(labels) * (len(labels) - 1), 1)


@dataclass(frozen=True)
class Regimes:
    """Each method takes a new model and the rows that it may use."""

    recipe: Recipe
    precision: Precision
    seed: int

    def in_epochs(self, model: CausalModel, rows: Ids, boost: float) -> Curve:
        """`EPOCHS` passes over a part of the rows. With a boost of 1, they are plain shuffles."""
        rows = draw_rows(rows, self.recipe.tokens, self.seed)[: -(-self._rows // EPOCHS)]
        sampler = CurriculumSampler(len(rows), boost, self.seed)

        def objective(members: list[int]) -> Tensor:
            batch = self._batch(model, rows, members)
            with self._autocast(model):
                nats, counts = batch_losses(model, batch).sum(dim=1), (batch[:, 1:] != BOUNDARY).sum(dim=1)
            sampler.record(members, nats / counts.clamp(min=1))
            return nats.sum() / counts.sum().clamp(min=1)

        return self._descend(model, chain.from_iterable([sampler] * EPOCHS), objective)

    def self_choice(self, model: CausalModel, rows: Ids) -> Curve:
        @torch.no_grad()
        def losses(members: Sequence[int]) -> Tensor:
            own, nats = rows[list(members)], np.zeros(len(members))
            for places, sums in over_rows(model, own, lambda batch: batch_losses(model, batch).sum(dim=1)):
                nats[places] = sums.cpu().numpy()
            return torch.from_numpy(nats / np.count_nonzero(own[:, 1:], axis=1).clip(1))

        sampler = SelfChoiceSampler(len(rows), self._rows, losses, seed=self.seed)
        return self._descend(model, sampler, lambda members: self._plain(model, rows, members))

    def gradient_diversity(self, model: CausalModel, rows: Ids) -> Curve:
        rows = draw_rows(rows, self.recipe.tokens, self.seed)

        def objective(members: list[int]) -> Tensor:
            batch = self._batch(model, rows, members)
            with self._autocast(model):
                labels, logits = batch[:, 1:], model.logits(states := model(batch[:, :-1]))
                loss = token_losses(model, logits, labels).sum() / (labels != BOUNDARY).sum().clamp(min=1)
                return loss + _DIVERSITY_WEIGHT * gradient_overlap(model, states, logits, labels)

        return self._descend(model, range(len(rows)), objective)

    def watched(self, model: CausalModel, rows: Ids, shares: Sequence[float], look: Callable[[float], None]) -> Curve:
        """Plain training, which calls `look(share)` after each share of its steps."""
        rows, size = draw_rows(rows, self.recipe.tokens, self.seed), self.recipe.batch_size
        due = sorted(shares)

        def objective(members: list[int]) -> Tensor:
            while due and members[0] >= max(due[0] * len(rows), size):
                look(due.pop(0))
            return self._plain(model, rows, members)

        curve = self._descend(model, range(len(rows)), objective)
        for share in due:
            look(share)
        return curve

    @property
    def _rows(self) -> int:
        return self.recipe.tokens // self.recipe.context

    def _descend(self, model: CausalModel, order: Iterable[int], objective: Callable[[list[int]], Tensor]) -> Curve:
        size = self.recipe.batch_size
        batches: Iterator[list[int]] = iter(BatchSampler(islice(order, self._rows), size, drop_last=False))
        return descend(
            model, map(objective, batches), -(-self._rows // size), size * self.recipe.context, self.precision
        )

    def _plain(self, model: CausalModel, rows: Ids, members: list[int]) -> Tensor:
        return mean_loss(model, self._batch(model, rows, members), self.precision)

    def _batch(self, model: CausalModel, rows: Ids, members: list[int]) -> Tensor:
        return torch.from_numpy(rows[members]).long().to(model.device)

    def _autocast(self, model: CausalModel) -> torch.autocast:
        return torch.autocast(model.device.type, torch.bfloat16, enabled=self.precision == "bf16")
