"""What a search's runs teach: which features of a selection mattered, and how well its loss can be predicted."""

from typing import NamedTuple

import numpy as np

from curation_platform.proxy.profiles import Profile, as_matrix, feature_names
from curation_platform.proxy.regressor import Regressor, held_out_predictions

_LEAST_RUNS = 6


class Effects(NamedTuple):
    by_feature: dict[str, float]  # The change in loss when a feature rises by its spread over the runs; largest first.
    predicted: list[float]  # For each run, by a regressor that had not seen it.
    spearman: float | None
    error: float | None  # The predictions' median error.


def fit_effects(profiles: list[Profile], losses: list[float]) -> Effects:
    from scipy.stats import spearmanr

    if len(set(losses)) < _LEAST_RUNS:
        return Effects({}, [], None, None)
    names = feature_names(profiles)
    features, measured = as_matrix(profiles, names), np.array(losses)
    regressor = Regressor(features, measured)
    effects = {
        name: float(np.mean(regressor.predict(features + step / 2) - regressor.predict(features - step / 2)))
        for name, step in zip(names, np.diag(features.std(axis=0)), strict=True)
        if step.any()
    }
    predicted = held_out_predictions(features, measured)
    spearman = float(spearmanr(predicted, measured).statistic) if np.ptp(predicted) else None
    error = float(np.median(np.abs(predicted - measured)))
    return Effects(dict(sorted(effects.items(), key=lambda item: -abs(item[1]))), predicted.tolist(), spearman, error)
