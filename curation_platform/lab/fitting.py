"""Fit a sum of power terms, with 95% intervals and an error on held-out points; or refuse.

Given its exponents, such a law is linear. So only the exponents are searched, and the rest is solved exactly.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from curation_platform.errors import CurationError
from curation_platform.proxy.comparison import Interval

Array = NDArray[np.float64]

_LARGEST_EXPONENT = 3.0
_STARTS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
_SPARE_POINTS = 2
_HELD_OUT_SHARE = 0.2


class Unidentified(CurationError):
    """The points do not determine the law."""


@dataclass(frozen=True)
class Law:
    """value = base + Σ coefficient · term. The functions take the exponents, if any, and then each input."""

    coefficients: tuple[str, ...]
    exponents: tuple[str, ...]
    terms: Callable[..., Sequence[Array]]
    reach: Callable[..., Array]  # The points where this is largest are held out.
    base: Callable[..., Array | float] = lambda *inputs: 0.0
    signed: tuple[str, ...] = ()  # Exponents that may be 0 or less.

    def design(self, exponents: Array, inputs: Array) -> Array:
        return np.stack(self.terms(*exponents, *inputs.T), axis=1)

    def values(self, constants: Array, inputs: Array) -> Array:
        coefficients, exponents = np.split(constants, [len(self.coefficients)])
        return np.asarray(self.base(*inputs.T) + self.design(exponents, inputs) @ coefficients)

    def slopes(self, constants: Array, inputs: Array) -> Array:
        """Of each value in each constant, by a complex step, which loses no digits."""
        steps = constants + 1e-30j * np.eye(len(constants))
        return np.stack([self.values(one, inputs).imag / 1e-30 for one in steps], axis=1)


@dataclass(frozen=True)
class Fit:
    law: Law
    estimates: Array
    spread: Array  # Its product with its transpose is the covariance, times the square of Student's t.
    points: int
    held_out_points: int
    held_out_error: float  # The mean relative error at those points, of a fit to the others.

    @property
    def constants(self) -> dict[str, Interval]:
        names, margins = (*self.law.coefficients, *self.law.exponents), np.linalg.norm(self.spread, axis=1)
        return {
            name: _by_ratio(value, margin)
            if name in self.law.coefficients and name != "E"
            else self._plain(name, value, margin)
            for name, value, margin in zip(names, self.estimates.tolist(), margins.tolist(), strict=True)
        }

    def _plain(self, name: str, value: float, margin: float) -> Interval:
        return Interval(value, value - margin if name in self.law.signed else max(value - margin, 0), value + margin)

    def curve(self, *inputs: ArrayLike) -> Array:
        return self.law.values(self.estimates, _as_rows(inputs))

    def predict(self, *point: float) -> Interval:
        """The interval is the law's own. It does not cover the law being wrong."""
        rows = _as_rows(point)
        base, margin = (
            np.sum(self.law.base(*point)),
            np.linalg.norm(self.law.slopes(self.estimates, rows) @ self.spread),
        )
        return Interval(*(float(base + end) for end in _by_ratio(self.curve(*point)[0] - base, float(margin))))


def fit(law: Law, inputs: Sequence[ArrayLike], values: ArrayLike) -> Fit:
    """By least squares of the relative errors. Values at one point, such as its seeds', count as their mean."""
    from scipy.stats import t

    rows, cells = np.unique(_as_rows(inputs), axis=0, return_inverse=True)
    means = np.bincount(cells, np.asarray(values, float)) / np.bincount(cells)
    unknowns = len(law.coefficients) + len(law.exponents)
    if len(rows) < unknowns + _SPARE_POINTS:
        raise Unidentified(f"{len(rows)} distinct points are too few: it takes {unknowns + _SPARE_POINTS}")
    estimates, freedom = solve(law, rows, means), len(rows) - unknowns
    noise = max(float(np.linalg.norm(law.values(estimates, rows) / means - 1)) / freedom**0.5, _rounding(means))
    slopes = law.slopes(estimates, rows) / means[:, None]
    scales = np.maximum(np.linalg.norm(slopes, axis=0), 1e-100)
    _, singular, directions = np.linalg.svd(slopes / scales, full_matrices=False)
    spread = t.ppf(0.975, freedom) * noise * directions.T / np.maximum(singular, 1e-16) / scales[:, None]
    _require_identified(law, estimates, np.linalg.norm(spread, axis=1), np.abs(slopes).max(axis=0) > 0)
    reach = law.reach(*rows.T)
    order = np.argsort(-reach, kind="stable")
    count = np.count_nonzero(reach >= reach[order[max(1, round(_HELD_OUT_SHARE * len(rows))) - 1]])
    held, rest = np.split(order, [min(int(count), freedom)])
    errors = law.values(solve(law, rows[rest], means[rest]), rows[held]) / means[held] - 1
    return Fit(law, estimates, spread, len(rows), len(held), float(np.abs(errors).mean()))


def _rounding(values: Array) -> float:
    """The least relative noise. Rounded values can fit exactly by chance, and exact ones fit a term that is absent."""
    decimals = next((count for count in range(6) if np.array_equal(values.round(count), values)), 6)
    return float(10.0**-decimals / 12**0.5 / values.mean())


def _as_rows(inputs: Sequence[ArrayLike]) -> Array:
    return np.stack(np.broadcast_arrays(*(np.atleast_1d(np.asarray(one, float)) for one in inputs)), axis=1)


def _by_ratio(value: float, margin: float) -> Interval:
    """An error in an exponent moves a power term by a factor, so its interval is taken in logs."""
    factor = float(np.exp(min(margin / value, 200))) if value > 0 else 1.0
    return Interval(value, value / factor, value * factor)


def solve(law: Law, rows: Array, values: Array) -> Array:
    from scipy.optimize import least_squares, nnls

    wanted = (values - law.base(*rows.T)) / values

    def linear(exponents: Array) -> tuple[Array, Array]:
        design = law.design(exponents, rows) / values[:, None]
        scales = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
        coefficients = nnls(design / scales, wanted)[0] / scales
        return coefficients, design @ coefficients - wanted

    grid = map(np.array, product(_STARTS, repeat=len(law.exponents)))
    start = min(grid, key=lambda exponents: float(np.linalg.norm(linear(exponents)[1])))
    least = [-_LARGEST_EXPONENT if name in law.signed else 1e-3 for name in law.exponents]
    found = least_squares(lambda one: linear(one)[1], start, bounds=(least, _LARGEST_EXPONENT), gtol=1e-14)
    return np.concatenate([linear(found.x)[0], found.x])


def _require_identified(law: Law, estimates: Array, margins: Array, matters: NDArray[np.bool_]) -> None:
    first = len(law.coefficients)
    for name, value, used in zip(law.exponents, estimates[first:], matters[first:], strict=True):
        if not used:
            raise Unidentified(f"the points show no trend from which to find {name}")
        if abs(value) > 0.99 * _LARGEST_EXPONENT:
            raise Unidentified(f"the points follow no power law: {name} would be over {_LARGEST_EXPONENT:g}")
    for name, value, margin in zip(law.exponents, estimates[first:], margins[first:], strict=True):
        if not margin < (max(abs(value), 0.5) if name in law.signed else value):
            raise Unidentified(f"the points do not determine {name}: it is {value:.2g} ± {margin:.2g}")
