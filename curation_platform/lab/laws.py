"""The laws that the lab fits. Each function raises `Unidentified` where its points cannot determine the constants."""

import numpy as np
from numpy.typing import ArrayLike

from curation_platform.lab.fitting import Array, Fit, Law, Unidentified, fit, solve

# In natural logs: how far an input must vary, and how far apart from the other.
_LEAST_SPAN, _LEAST_CROSSING = 0.5, 0.1

_SCALING = Law(
    ("E", "A", "B"),
    ("alpha", "beta"),
    lambda alpha, beta, size, tokens: (np.ones_like(size), size**-alpha, tokens**-beta),
    reach=lambda size, tokens: size * tokens,
)
_TOKENS = Law(("E", "B"), ("beta",), lambda beta, tokens: (np.ones_like(tokens), tokens**-beta), lambda tokens: tokens)
_SELECTION = Law(
    ("C",),
    ("gamma",),
    lambda gamma, multiplier, _: (multiplier**-gamma - 1,),
    reach=lambda multiplier, _: multiplier,
    base=lambda _, random: random,
)
_QUALITY = Law(("scale",), ("gamma",), lambda gamma, quality: (quality**-gamma,), reach=lambda quality: quality)
_CEILING = Law(("rise",), ("k",), lambda k, keep: (1 - keep**k,), reach=lambda keep: -keep, base=lambda _: 1.0)
_PLANE = Law(
    ("a",),
    ("beta", "gamma"),
    lambda beta, gamma, compute, pool: (compute**beta * pool**-gamma,),
    reach=lambda compute, _: compute,
    base=lambda *_: 1.0,
    signed=("beta",),
)


def fit_scaling(parameters: ArrayLike, tokens: ArrayLike, losses: ArrayLike) -> Fit:
    """L = E + A/N^alpha + B/D^beta. The runs of most compute are held out."""
    _require_grid({"model sizes": parameters, "token counts": tokens})
    return fit(_SCALING, (parameters, tokens), losses)


def scaling_errors(known: Array, asked: Array) -> Array:
    """Rows are N, D and L. The relative errors of the law that fits `known` best, whether or not they determine it."""
    return _SCALING.values(solve(_SCALING, known[:, :2], known[:, 2]), asked[:, :2]) / asked[:, 2] - 1


def fit_tokens(tokens: ArrayLike, losses: ArrayLike) -> Fit:
    """L = E + B/D^beta, for one model size."""
    return fit(_TOKENS, (tokens,), losses)


def fit_selection_term(multipliers: ArrayLike, random_losses: ArrayLike, losses: ArrayLike) -> Fit:
    """The term C/S^gamma, from L = L_random + C·(S^−gamma − 1): random text has S = 1."""
    return fit(_SELECTION, (multipliers, random_losses), losses)


def fit_quality(multipliers: ArrayLike, ratios: ArrayLike) -> Fit:
    """L/L_random = scale·Q^−gamma."""
    return fit(_QUALITY, (multipliers,), ratios)


def fit_ceiling(shares: ArrayLike, multipliers: ArrayLike) -> Fit:
    """S = 1 + rise·(1 − keep^k), so that 1 + rise is the most that selection can give."""
    return fit(_CEILING, (shares,), multipliers)


def fit_plane(computes: ArrayLike, pools: ArrayLike, increases: ArrayLike) -> Fit:
    """L/L∞ = 1 + a·C^beta·K^−gamma, from FracInc. The largest C is held out."""
    _require_grid({"computes": computes, "pool sizes": pools})
    return fit(_PLANE, (computes, pools), 1 + np.asarray(increases))


def _require_grid(inputs: dict[str, ArrayLike]) -> None:
    logs = [np.log(np.asarray(values, float)) for values in inputs.values()]
    for name, values in zip(inputs, logs, strict=True):
        if (count := len(np.unique(values.round(2)))) < 3:
            raise Unidentified(f"it takes 3 different {name} or more, and there are {count}")
        if np.ptp(values) < _LEAST_SPAN:
            raise Unidentified(f"the largest of the {name} is only {np.exp(np.ptp(values)):.2f} times the smallest")
    line = np.polyval(np.polyfit(logs[0], logs[1], 1), logs[0])
    if np.std(logs[1] - line) < _LEAST_CROSSING:
        first, second = inputs
        raise Unidentified(
            f"the {second} follow from the {first}, so their effects cannot be told apart; vary one alone"
        )
