"""Move a reference model toward a target in two ways: one small step along its influence, and by tuning."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from curation_platform.engine.worker import Worker
from curation_platform.models.hardware import Hardware
from curation_platform.models.vocabulary import Ids, pack
from curation_platform.stages.reference import AnyReference, Folds, Reference
from curation_platform.stages.sample_text import Sample, packed_items, sample_texts
from curation_platform.store.manifest import Shard
from curation_platform.store.store import Store

if TYPE_CHECKING:
    from curation_platform.models.causal import CausalModel
    from curation_platform.scoring.gradients import Tensors

_TUNING_RATE = 0.3  # Of the model's own rate.
_TUNING_STEP_TOKENS = 1024
_CHECKED_ROWS, _CHECKED_TOKENS = 64, 8192
_CHARACTERS_A_DRAWN_TOKEN = 40  # Ten times what is drawn, so that rows come from many documents.
_GOOD_AGREEMENT = 0.997


@dataclass(frozen=True)
class Pool:
    """One fold's reference model, and the text that its curvature is taken on."""

    reference: AnyReference
    fold: int
    sample: Sample
    folds: Folds
    device: str

    def model(self, store: Store) -> CausalModel:
        return self.reference.model(store, self.fold, self.device)

    def rows(self, store: Store, tokens: int, unseen: bool = False) -> Ids:
        from curation_platform.models.training import draw_rows

        fold = self.fold ^ unseen if isinstance(self.reference, Reference) else None
        texts = sample_texts(store, self.sample, tokens, (self.folds, fold))
        texts = texts[:: max(1, sum(map(len, texts)) // (_CHARACTERS_A_DRAWN_TOKEN * tokens))]
        return draw_rows(
            pack(self.reference.tokenizer(store).encode(texts), self.reference.context), tokens, self.folds.seed
        )


class Stepped(NamedTuple):
    weights: str  # At θ + εv.
    epsilon: float
    agreement: float  # Rank correlation of the forward-pass slopes with exact gradients.


def step_toward(
    worker: Worker, *, pool: Pool, items: Shard, curvature: str, curvature_tokens: int, target_tokens: int
) -> Stepped:
    from scipy.stats import spearmanr

    from curation_platform.models.loss import Scorer
    from curation_platform.scoring.gradients import mean_gradient
    from curation_platform.scoring.influence import STEPS, exact_slopes, step_along

    store, context = worker.store, pool.reference.context
    model = pool.model(store)
    gradient = mean_gradient(model, packed_items(store, items, pool.reference.tokenizer(store), context, target_tokens))
    direction = _precondition(worker, pool, model, gradient, curvature, curvature_tokens)
    unseen = pool.rows(store, max(16 * context, min(_CHECKED_ROWS * context, _CHECKED_TOKENS)), unseen=True)
    exact, base = exact_slopes(model, direction, unseen), Scorer(model).row_nats(unseen)
    best: tuple[float, float, bytes] | None = None
    for step in STEPS:
        model = pool.model(store)
        epsilon, weights = step_along(model, direction, step), model.to_bytes()
        agreement = float(spearmanr(Scorer(model).row_nats(unseen) - base, exact).statistic)
        tried = agreement if math.isfinite(agreement) else 0.0, epsilon, weights
        if (best := max(best or tried, tried))[0] >= _GOOD_AGREEMENT:
            break
    assert best
    return Stepped(store.put_file("weights", "safetensors", best[2]), best[1], best[0])


def _precondition(
    worker: Worker, pool: Pool, model: CausalModel, gradient: Tensors, curvature: str, tokens: int
) -> Tensors:
    import safetensors.torch

    from curation_platform.scoring import ekfac, lissa

    if curvature == "none":
        return gradient
    if curvature == "lissa":
        return lissa.solve(model, pool.rows(worker.store, tokens), gradient)
    factors = worker.store.file(worker.run(partial(fit_factors, pool=pool, tokens=tokens)))
    return ekfac.precondition(model, safetensors.torch.load(factors), gradient)


def fit_factors(worker: Worker, *, pool: Pool, tokens: int) -> str:
    """They know no target, so the next target finds them stored."""
    import safetensors.torch

    from curation_platform.scoring.ekfac import fit_curvature

    factors = fit_curvature(pool.model(worker.store), pool.rows(worker.store, tokens), pool.folds.seed)
    data = safetensors.torch.save({name: value.cpu() for name, value in factors.items()})
    return worker.store.put_file("curvature", "safetensors", data)


def tune(worker: Worker, *, reference: AnyReference, fold: int, items: Shard, tokens: int, hardware: Hardware) -> str:
    from curation_platform.models.training import train

    store = worker.store
    rows = packed_items(store, items, reference.tokenizer(store), reference.context, tokens)
    model = reference.model(store, fold, hardware.device)
    if isinstance(reference, Reference):
        train(model, rows, reference.recipe.batch_size, hardware.precision, _TUNING_RATE)
    else:  # bf16 wrecks some published models.
        train(model, rows, max(1, _TUNING_STEP_TOKENS // reference.context), "fp32", _TUNING_RATE)
    return store.put_file("weights", "safetensors", model.to_bytes())
