import math
from functools import partial
from itertools import combinations

import polars as pl

from curation_platform.engine.stage import Plan, Planned, Step, skipped, stage
from curation_platform.engine.worker import Measure, Worker
from curation_platform.scoring.settings import Windows
from curation_platform.stages.calibration import calibration
from curation_platform.stages.reference import AnyReference, Published, loss_measure
from curation_platform.stages.reference_choice import check_published, in_fast_precision, references
from curation_platform.stages.sample_text import sample_of
from curation_platform.stages.sampling import sampled_shards
from curation_platform.stages.scores import Ranked, Survivors, measure_ahead, score_survivors
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.tables import LOSS_SCORES, MODEL_AGREEMENT

_COMPARED_ROWS = 100_000


@stage(version=2, preflight=check_published)
def loss_scores(plan: Plan) -> Planned:
    """Bits per byte under each reference model, none of which was trained here on the document."""
    if "loss" in plan.settings.skip:
        return partial(skipped, why="--skip loss")
    calibrated = plan.input(calibration)
    if not (models := references(plan, calibrated)):
        return partial(skipped, why="there are no reference models")
    return partial(
        _build,
        pool=Survivors.of(plan),
        calibrated=calibrated,
        models=[in_fast_precision(plan, calibrated, model) for model in models],
        windows=plan.settings.scoring.windows,
        device=plan.settings.device,
    )


def _build(
    step: Step, *, pool: Survivors, calibrated: Manifest, models: list[AnyReference], windows: Windows, device: str
) -> Output:
    measures = {model.name: loss_measure("loss", model, windows, device) for model in models}
    published = [model for model in models if isinstance(model, Published)]
    measure_ahead(step, pool, sample_of(calibrated), [measures[model.name] for model in published], device)
    ranked = [Ranked("loss", "bits_per_byte", "percentile")]
    scorer = partial(_score, measures=list(measures.items()))
    output = score_survivors(step, pool, calibrated, scorer, LOSS_SCORES, ranked, by="model")
    if not output.rows_out:
        return output
    shards = sampled_shards(output.tables[LOSS_SCORES.name], _COMPARED_ROWS, 0)
    scores = pl.concat(
        step.store.read(shard, "doc_id", "model", "percentile", "bytes_read", "share_read") for shard in shards
    )
    agreement = _agreement(scores, list(measures)).with_columns(snapshot=pl.lit(step.snapshot))
    output.tables[MODEL_AGREEMENT.name] = [step.store.write(MODEL_AGREEMENT, "", agreement)]
    read = scores.filter(pl.col("share_read") > 0).select(
        pl.col("bytes_read").sum() / (pl.col("bytes_read") / pl.col("share_read")).sum()
    )
    output.summary += (
        f" by {len(models)} models, which read {read.item():.0%} of the text"
        if models[1:]
        else f" on {read.item():.0%} of the text"
    )
    output.facts["precision"] = {model.name: model.precision for model in published}
    return output


def _score(worker: Worker, documents: Shard, ids: pl.Series, *, measures: list[tuple[str, Measure]]) -> pl.DataFrame:
    bits = pl.col("nats") / math.log(2) / pl.col("bytes")
    reason = pl.when(tokens=0).then(pl.lit("no_tokens")).when(~bits.is_finite()).then(pl.lit("not_finite"))
    return pl.concat(
        worker.measure(measure, documents, ids).select(
            "doc_id",
            model=pl.lit(name),
            bits_per_byte=pl.when(reason.is_null()).then(bits),
            bytes_read="bytes",
            share_read=pl.col("bytes") / pl.col("size"),
            reason=reason,
        )
        for name, measure in measures
    )


def _agreement(scores: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Of percentiles, so that models do not seem to agree merely on which language is hard."""
    side_by_side = scores.pivot("model", index="doc_id", values="percentile").drop_nulls()
    rows = [
        (
            one,
            other,
            side_by_side.select(
                pl.corr(side_by_side[one], side_by_side[other], method="spearman").fill_nan(None)
            ).item(),
        )
        for one, other in combinations(names, 2)
    ]
    return pl.DataFrame(rows, {"model": pl.String, "other": pl.String, "spearman": pl.Float64}, orient="row")
