from functools import partial

import polars as pl

from curation_platform.engine.stage import Plan, Planned, Step, skipped, stage
from curation_platform.engine.worker import Measure, Worker
from curation_platform.errors import CurationError
from curation_platform.stages import quality_score, target_similarity
from curation_platform.stages.calibration import calibration
from curation_platform.stages.embedder import Space
from curation_platform.stages.embeddings import embeddings
from curation_platform.stages.evaluation_text import SPLITS, evaluation_text, has_target
from curation_platform.stages.reference import Reference
from curation_platform.stages.sample_text import sample_of
from curation_platform.stages.scores import Ranked, Scorer, Survivors, measure_ahead, measured, score_survivors
from curation_platform.stages.target_coverage import coverage_measure, fit_coverage
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.tables import CLASSIFIER_SCORES

_RANKED = [
    Ranked("quality", "quality", "quality_percentile"),
    Ranked("dsir", "dsir_per_gram", "dsir_percentile"),
    Ranked("benchmark_similarity", "benchmark_similarity", "benchmark_similarity_percentile"),
    Ranked("coverage", "coverage", "coverage_percentile"),
]


def _check_sources(plan: Plan) -> tuple[Measure | None, Shard | None]:
    if "classifier" in plan.settings.skip:
        return None, None
    return quality_score.published_classifier(plan), quality_score.curated_text(plan)


@stage(version=3, preflight=_check_sources)
def classifier_scores(plan: Plan) -> Planned:
    """Cheap scores of each document: its quality, its likeness to the target, and how much of the target it covers."""
    if "classifier" in plan.settings.skip:
        return partial(skipped, why="--skip classifier")
    target, field = plan.input(evaluation_text), plan.settings.classifier.field
    published, curated = _check_sources(plan)
    if not (has_target(target) or published or curated or field):
        return partial(skipped, why="no --target, and no classifier is set")
    if not sample_of(calibrated := plan.input(calibration)):
        return partial(skipped, why="there is no calibration")
    return partial(
        _build,
        pool=Survivors.of(plan),
        calibrated=calibrated,
        target=target,
        space=Space.of(plan.input(embeddings)),
        published=published,
        curated=curated,
        field=field,
        device=plan.settings.device,
    )


def _build(
    step: Step,
    *,
    pool: Survivors,
    calibrated: Manifest,
    target: Manifest,
    space: Space | None,
    published: Measure | None,
    curated: Shard | None,
    field: str | None,
    device: str,
) -> Output:
    sample, shared = sample_of(calibrated), Reference.of(calibrated)
    items = target.shards(SPLITS["target"].name)[0] if has_target(target) else None
    assert shared
    scorers: list[Scorer] = []
    if field:
        scorers.append(partial(quality_score.field_quality, field=field))
    elif published:
        measure_ahead(step, pool, sample, [published], device)
        scorers.append(partial(measured, measure=published))
    elif good := curated or items:
        held_out = [shard for split in ("dev", "test", "unused") for shard in target.shards(SPLITS[split].name)]
        fit = partial(quality_score.fit_quality, curated=good, held_out=held_out, sample=sample, folds=shared.folds)
        weights = step.run("training the classifier", fit)
        scorers.append(partial(quality_score.trained_quality, weights=weights, folds=shared.folds))
    if items:
        weights = step.run("counting n-grams", partial(target_similarity.fit_dsir, items=items, sample=sample))
        scorers.append(partial(target_similarity.dsir, weights=weights))
        course = step.run("covering the target", partial(fit_coverage, items=items, sample=sample))
        scorers.append(partial(measured, measure=coverage_measure(course)))
    if items and space:
        fitted = step.run(
            "embedding the target", partial(target_similarity.fit_ranks, items=items, sample=sample, space=space)
        )
        scorers.append(partial(target_similarity.benchmark_similarity, fitted=fitted, space=space))
    output = score_survivors(step, pool, calibrated, partial(_together, scorers=scorers), CLASSIFIER_SCORES, _RANKED)
    if field and "quality" not in (signal.name for signal in output.signals):
        raise CurationError(
            f"setting classifier.field: no document of calibration's sample has a number in {field}; "
            "if only newer snapshots have it, run `curate recalibrate`"
        )
    output.summary += f" for {', '.join(signal.name for signal in output.signals)}"
    return output


def _together(worker: Worker, documents: Shard, ids: pl.Series, *, scorers: list[Scorer]) -> pl.DataFrame:
    found = ids.to_frame("doc_id")
    for scorer in scorers:
        found = found.hstack(scorer(worker, documents, ids).drop("doc_id"))
    return pl.concat([found, CLASSIFIER_SCORES.empty().drop("snapshot")], how="diagonal_relaxed")
