"""Predict a proxy's loss from what it was trained on."""

import warnings

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def of_shares(shares: Floats) -> Floats:
    """Loss is nearly linear in the roots of a mixture's shares: the first tokens of a kind teach the most."""
    return np.sqrt(shares)


class Regressor:
    """A Gaussian process. With few runs it is ridge regression, and with many it learns the curves too."""

    def __init__(self, features: Floats, losses: Floats) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.gaussian_process import GaussianProcessRegressor
        from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern, WhiteKernel

        # One scale for all the features, so that one that hardly varied cannot pass for a strong one.
        self._centre = features.mean(axis=0)
        self._scale = float(np.sqrt(features.var(axis=0).sum())) or 1.0
        linear = ConstantKernel(1, (1e-2, 1e2)) * DotProduct(1, "fixed")
        kernel = linear + ConstantKernel(0.3, (1e-3, 1e2)) * Matern(2, (1, 20), nu=2.5) + WhiteKernel(0.1, (1e-3, 2))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # A part may be unneeded.
            self._process = GaussianProcessRegressor(kernel, normalize_y=True).fit(self._scaled(features), losses)

    def predict(self, features: Floats) -> Floats:
        return np.asarray(self._process.predict(self._scaled(features)))

    def hopeful(self, features: Floats) -> Floats:
        """The prediction less one standard deviation: low for what is good, and for what is unknown."""
        mean, deviation = self._process.predict(self._scaled(features), return_std=True)
        return np.asarray(mean - deviation)

    def _scaled(self, features: Floats) -> Floats:
        return np.asarray((features - self._centre) / self._scale)


def held_out_predictions(features: Floats, losses: Floats, folds: int = 8) -> Floats:
    """Each run's loss as predicted by a regressor that was fitted without it."""
    predicted, fold_of = np.empty(len(losses)), np.arange(len(losses)) % folds
    for fold in np.unique(fold_of):
        out = fold_of == fold
        predicted[out] = Regressor(features[~out], losses[~out]).predict(features[out])
    return predicted
