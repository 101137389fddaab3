"""The one trainer, for reference models, their tuning and proxies."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from curation_platform.models.causal import CausalModel
from curation_platform.models.hardware import Precision, float_type
from curation_platform.models.head_loss import HeadLoss
from curation_platform.models.loss import batch_losses
from curation_platform.models.vocabulary import BOUNDARY, Ids

_CURVE_POINTS = 20


def train(
    model: CausalModel, rows: Ids, batch_size: int, precision: Precision, rate_scale: float = 1.0
) -> list[tuple[int, float]]:
    """One pass over the rows in their order. Returns (tokens seen, mean loss in nats) along the way."""
    batches = torch.from_numpy(rows).long().split(batch_size)
    objectives = (mean_loss(model, batch.to(model.device), precision) for batch in batches)
    return descend(model, objectives, len(batches), batch_size * (rows.shape[1] - 1), precision, rate_scale)


def descend(
    model: CausalModel,
    objectives: Iterable[Tensor],
    steps: int,
    step_tokens: int,
    precision: Precision,
    rate_scale: float = 1.0,
) -> list[tuple[int, float]]:
    """One step on each of `steps` losses. Each is asked for after the step before, so it can depend on the model."""
    optimizers = model.optimizers()
    losses = torch.zeros(steps, device=model.device)
    for step, loss in enumerate(objectives):
        # Warm up over the first 5% of the steps, and cool down over the last 60%.
        share = min((step + 1) / (0.05 * steps), 1.0, (steps - step) / (0.6 * steps))
        (loss + model.penalty()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * rate_scale * share
            # A processor with no bf16 instructions emulates them, at many times the cost of the whole step.
            optimizer.param_groups[0]["dtype"] = float_type(precision)
            optimizer.step()
            optimizer.zero_grad()
        losses[step] = loss.detach()
    values = losses.cpu().numpy()
    spans = np.array_split(np.arange(steps), min(_CURVE_POINTS, steps))
    return [(int(span[-1] + 1) * step_tokens, float(values[span].mean())) for span in spans]


def mean_loss(model: CausalModel, batch: Tensor, precision: Precision) -> Tensor:
    counted = batch[:, 1:].flatten() != BOUNDARY
    shares, (weight, bias) = counted / counted.sum().clamp(min=1), model.head()
    with torch.autocast(model.device.type, torch.bfloat16, enabled=precision == "bf16"):
        if bias is not None or model.soft_cap or not weight.requires_grad:
            return (batch_losses(model, batch).flatten() * shares).sum()
        states = model(batch[:, :-1]).flatten(0, 1).float()
    dtype = float_type(precision)
    loss: Tensor = HeadLoss.apply(states, weight, batch[:, 1:].flatten() - model.first_id, shares, dtype)
    return loss


def draw_rows(rows: Ids, tokens: int, seed: int) -> Ids:
    """A seeded shuffle of the rows, cut to a number of tokens. No row repeats."""
    return rows[np.random.default_rng(seed).permutation(len(rows))[: max(1, tokens // (rows.shape[1] - 1))]]
