import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from curation_platform.engine.stage import Plan, Planned, Step, skipped, stage
from curation_platform.engine.worker import Measure, Worker
from curation_platform.models.hardware import Hardware
from curation_platform.scoring.settings import ScoringSettings
from curation_platform.stages.calibration import calibration
from curation_platform.stages.distillation import distil, distilled_sample
from curation_platform.stages.evaluation_text import evaluation_text, has_target, named_targets
from curation_platform.stages.pretrained import hardware
from curation_platform.stages.reference import AnyReference, Published, Reference, loss_measure
from curation_platform.stages.reference_choice import check_published, references
from curation_platform.stages.sample_text import sample_of
from curation_platform.stages.scores import Ranked, Scorer, Survivors, measure_ahead, score_survivors
from curation_platform.stages.targeting import Pool, fit_factors, step_toward, tune
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.tables import INFLUENCE_SCORES


class Target(NamedTuple):
    name: str
    stepped: Measure
    epsilons: list[float]  # By fold.
    tuned: Measure

    def influence(self, before: pl.DataFrame, stepped: pl.DataFrame) -> pl.Series:
        """From the values of the reference's loss measure, and of `stepped`."""
        return (stepped["nats"] - before["nats"]) / pl.Series(self.epsilons).gather(before["fold"]) / before["tokens"]


@stage(version=3, preflight=check_published)
def influence_scores(plan: Plan) -> Planned:
    """How much a document helps each target: its influence, and CoLoR's drop in loss. Higher is better."""
    if "influence" in plan.settings.skip:
        return partial(skipped, why="--skip influence")
    target, calibrated = plan.input(evaluation_text), plan.input(calibration)
    if not has_target(target):
        return partial(skipped, why="no --target")
    if not (models := references(plan, calibrated)):
        return partial(skipped, why="there are no reference models")
    return partial(
        _build,
        pool=Survivors.of(plan),
        calibrated=calibrated,
        reference=models[0],
        target=target,
        settings=plan.settings.scoring.model_copy(update={"models": ()}),
        hardware=hardware(plan),
    )


def _build(
    step: Step,
    *,
    pool: Survivors,
    calibrated: Manifest,
    reference: AnyReference,
    target: Manifest,
    settings: ScoringSettings,
    hardware: Hardware,
) -> Output:
    targets, agreement = aim(step, calibrated, reference, named_targets(target), settings, hardware)
    base = loss_measure("loss", reference, settings.windows, hardware.device)
    scorer: Scorer = partial(_score, base=base, targets=targets)
    facts: dict[str, object] = {"agreement_with_gradients": agreement, "model": reference.name}
    is_distilled = pool.clusters.rows_out > settings.distil_above
    sample = distilled_sample(calibrated) if is_distilled else sample_of(calibrated)
    if isinstance(reference, Published):
        moved = [measure for one in targets for measure in (one.stepped, one.tuned)]
        measure_ahead(step, None if is_distilled else pool, sample, [base, *moved], hardware.device)
    if is_distilled:
        scorer, facts["distilled_spearman"] = distil(step, sample, scorer, "target", ["influence", "color"])
    scorer = partial(_with_rank_basis, scorer=scorer, absolute=settings.absolute_influence, distilled=is_distilled)
    ranked = [
        Ranked("influence", "ranked_influence", "influence_percentile"),
        Ranked("color", "color", "color_percentile"),
    ]
    output = score_survivors(step, pool, calibrated, scorer, INFLUENCE_SCORES, ranked, by="target")
    output.facts |= facts
    output.summary += " by a regressor" * is_distilled
    return output


def aim(
    step: Step,
    calibrated: Manifest,
    reference: AnyReference,
    items: dict[str, Shard],
    settings: ScoringSettings,
    hardware: Hardware,
) -> tuple[list[Target], float]:
    """Also gives the lowest agreement with exact gradients."""
    shared = Reference.of(calibrated)
    assert shared
    folds = range(len(reference.weights))
    pools = [Pool(reference, fold, sample_of(calibrated), shared.folds, hardware.device) for fold in folds]
    if settings.curvature == "ekfac":
        step.map(
            "fitting curvature", [partial(fit_factors, pool=one, tokens=settings.curvature_tokens) for one in pools]
        )
    toward = partial(step_toward, curvature_tokens=settings.curvature_tokens, target_tokens=settings.target_tokens)
    tasks = [
        partial(toward, pool=one, items=own, curvature=settings.curvature) for own in items.values() for one in pools
    ]
    stepped = step.map("taking the targets' gradients", tasks)
    tuning = partial(tune, reference=reference, tokens=settings.target_tokens, hardware=hardware)
    tuned = step.map("tuning", [partial(tuning, items=own, fold=fold) for own in items.values() for fold in folds])

    def measure(name: str, weights: list[str]) -> Measure:
        return loss_measure(name, replace(reference, weights=tuple(weights)), settings.windows, hardware.device)

    targets = []
    for at, name in enumerate(items):
        own = slice(at * len(folds), (at + 1) * len(folds))
        moved = measure("stepped_loss", [one.weights for one in stepped[own]])
        targets.append(Target(name, moved, [one.epsilon for one in stepped[own]], measure("tuned_loss", tuned[own])))
    return targets, min(one.agreement for one in stepped)


def _score(worker: Worker, documents: Shard, ids: pl.Series, *, base: Measure, targets: list[Target]) -> pl.DataFrame:
    before, parts = worker.measure(base, documents, ids), []
    for target in targets:
        stepped, tuned = (worker.measure(one, documents, ids) for one in (target.stepped, target.tuned))
        parts.append(
            before.select(
                "doc_id",
                target=pl.lit(target.name),
                influence=target.influence(before, stepped),
                color=(before["nats"] - tuned["nats"]) / math.log(2) / before["bytes"],
            )
        )
    values = pl.col("influence", "color")
    return pl.concat(parts).with_columns(pl.when(values.is_finite()).then(values))


def _with_rank_basis(
    worker: Worker, documents: Shard, ids: pl.Series, *, scorer: Scorer, absolute: bool, distilled: bool
) -> pl.DataFrame:
    influence = pl.col("influence")
    return scorer(worker, documents, ids).with_columns(
        ranked_influence=influence.abs() if absolute else influence,
        distilled=distilled,
        reason=pl.when(influence.is_null() | pl.col("color").is_null()).then(pl.lit("no_loss")),
    )
