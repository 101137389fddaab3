"""Stand in for a costly score with a regressor that is fitted on calibration's sample, after MATES."""

from functools import partial
from itertools import accumulate

import numpy as np
import polars as pl
from numpy.typing import NDArray

from curation_platform.engine.stage import Step
from curation_platform.engine.worker import Worker
from curation_platform.hashing import unit_hash
from curation_platform.stages.linear_scores import linear_measure, store_weights
from curation_platform.stages.sample_text import Sample, sample_documents, sample_of
from curation_platform.stages.scores import Scorer, score_sample
from curation_platform.store.manifest import Manifest, Shard

# Each document is scored by the regressor that was fitted without its fifth. Fitted values would spread too wide.
_FOLDS = 5
_MOST_DOCUMENTS, _MOST_CHARACTERS = 30_000, 6000


def distilled_sample(calibrated: Manifest) -> Sample:
    """As much of calibration's sample as is scored exactly."""
    sample = sample_of(calibrated)
    ends = accumulate(rows.rows for _, rows in sample)
    return [pair for pair, end in zip(sample, ends, strict=True) if end - pair[1].rows < _MOST_DOCUMENTS]


def distil(step: Step, sample: Sample, exact: Scorer, by: str, values: list[str]) -> tuple[Scorer, dict[str, float]]:
    """A scorer of the same columns, and each one's rank correlation with the exact score on held-out documents."""
    scores = score_sample(step, sample, exact, values, by)
    fit = partial(_fit, sample=sample, scores=scores, by=by, values=values)
    weights, groups, correlations = step.run("fitting a regressor", fit)
    return partial(_predict, weights=weights, by=by, groups=groups, values=values), correlations


def _folds(ids: pl.Series) -> NDArray[np.int64]:
    return np.array([int(unit_hash(doc_id, 0) * _FOLDS) for doc_id in ids], np.int64)


def _own_fold(sums: NDArray[np.float64], ids: pl.Series) -> NDArray[np.float64]:
    return sums.reshape(len(ids), _FOLDS, sums.shape[1] // _FOLDS)[np.arange(len(ids)), _folds(ids)]


def _fit(
    worker: Worker, *, sample: Sample, scores: list[Shard], by: str, values: list[str]
) -> tuple[str, list[str], dict[str, float]]:
    from scipy.stats import spearmanr

    from curation_platform.scoring import ngrams

    exact = pl.concat(map(worker.store.read, scores))
    groups = exact[by].unique(maintain_order=True).to_list()
    opening = pl.col("text").str.head(_MOST_CHARACTERS)
    rows = pl.concat(part.select("doc_id", opening) for part in sample_documents(worker.store, sample))
    for group in groups:
        own = exact.filter(pl.col(by) == group).select("doc_id", pl.col(values).name.prefix(f"{group} "))
        rows = rows.join(own.drop_nulls(), on="doc_id", maintain_order="left")
    known, folds = rows.drop("doc_id", "text"), _folds(rows["doc_id"])
    trained_on = (folds != fold for fold in range(_FOLDS))
    weights = np.hstack([ngrams.fit_regressor(rows["text"].filter(own), known.to_numpy()[own]) for own in trained_on])
    predicted = _own_fold(np.divide(*ngrams.weigh(rows["text"], weights)), rows["doc_id"])
    correlations = {
        column.name: round(float(np.nan_to_num(spearmanr(found, column).statistic)), 4)
        for column, found in zip(known, predicted.T, strict=True)
    }
    return store_weights(worker.store, weights), groups, correlations


def _predict(
    worker: Worker, documents: Shard, ids: pl.Series, *, weights: str, by: str, groups: list[str], values: list[str]
) -> pl.DataFrame:
    found = worker.measure(linear_measure("distilled", weights), documents, ids)
    columns = iter(_own_fold(found.select(pl.col("^sum_.*$") / pl.col("grams")).to_numpy(), ids).T)
    return pl.concat(
        pl.DataFrame({"doc_id": ids} | {name: next(columns) for name in values}).with_columns(pl.lit(group).alias(by))
        for group in groups
    ).fill_nan(None)
