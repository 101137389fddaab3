"""Percentiles against a fixed sample, so that they mean the same in every snapshot."""

import numpy as np
import polars as pl

# Keyed by "source/language". A group too small to have its own falls back to "source", then to "".
Quantiles = dict[str, list[float]]

_MIN_GROUP = 30
_LEVELS = np.linspace(0, 1, 101)


def fit_quantiles(sample: pl.DataFrame, column: str) -> Quantiles:
    """The sample has the column, `source` and `language`."""
    sample = sample.filter(pl.col(column).is_finite())
    groups = {"": sample} if len(sample) else {}
    for keys in (["source"], ["source", "language"]):
        groups |= {"/".join(key): group for key, group in sample.group_by(keys) if len(group) >= _MIN_GROUP}
    return {key: np.quantile(groups[key][column].to_numpy(), _LEVELS).tolist() for key in sorted(groups)}


def percentiles(frame: pl.DataFrame, column: str, quantiles: Quantiles) -> pl.Series:
    """From 0 to 100, and null where the value is."""
    result = np.full(len(frame), np.nan)
    for (source, language), group in frame.with_row_index("row").group_by("source", "language"):
        if marks := quantiles.get(f"{source}/{language}") or quantiles.get(source) or quantiles.get(""):
            result[group["row"].to_numpy()] = _percentile(group[column].to_numpy(), np.array(marks))
    return pl.Series(result).fill_nan(None)


def _percentile(values: np.ndarray, marks: np.ndarray) -> np.ndarray:
    # The outer half percent on each side is a tail that never ends: clamping would tie all the best
    # documents of a large corpus, and that is where a small budget is spent.
    distinct, which = np.unique(marks, return_inverse=True)
    levels = np.bincount(which, 0.5 + 99 * _LEVELS) / np.bincount(which)
    beyond = values - np.clip(values, marks[0], marks[-1])
    tail = 0.5 * beyond / (np.abs(beyond) + (marks[-1] - marks[0] or 1))
    return np.asarray(np.interp(values, distinct, levels) + tail)
