"""What an evaluation's runs show: means, paired differences and the token multiplier, each with a 95% interval."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

BySeed = Mapping[int, float]


class Interval(NamedTuple):
    mean: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        """Of a difference in loss."""
        return "better" if self.high < 0 else "worse" if self.low > 0 else "inconclusive"


class Multiplier(NamedTuple):
    """Where the ladder ends first, `bound` says so, and a null end of the interval is beyond the ladder."""

    value: float
    low: float | None
    high: float | None
    bound: str | None  # "at least" or "less than"


def t_interval(values: Sequence[float]) -> Interval:
    from scipy.stats import t

    mean = fmean(values)
    if len(values) < 2:
        return Interval(mean, -math.inf, math.inf)
    half = float(t.ppf(0.975, len(values) - 1)) * stdev(values) / math.sqrt(len(values))
    return Interval(mean, mean - half, mean + half)


def paired(arm: BySeed, baseline: BySeed) -> Interval | None:
    """Arm less baseline, on the seeds that both finished."""
    differences = [loss - baseline[seed] for seed, loss in arm.items() if seed in baseline]
    return t_interval(differences) if differences else None


def token_multiplier(arm: BySeed, ladder: Mapping[int, BySeed]) -> Multiplier | None:
    """The multiple of random tokens that reaches the arm's loss, between rungs in log tokens and never past them."""
    seeds = sorted(set(arm).intersection(*ladder.values()))
    if not seeds or not ladder:
        return None
    factors = sorted(ladder)
    # More tokens cannot truly be worse.
    losses = np.minimum.accumulate([fmean(ladder[factor][seed] for seed in seeds) for factor in factors])

    def factor_at(loss: float) -> float | None:
        if not losses[-1] <= loss <= losses[0]:
            return None
        return math.exp(np.interp(-loss, -losses, np.log(factors)))

    loss = fmean(arm[seed] for seed in seeds)
    nearest = ladder[factors[int(np.abs(losses - loss).argmin())]]
    spread = t_interval([arm[seed] - nearest[seed] for seed in seeds])
    low, high = (factor_at(loss + end - spread.mean) for end in (spread.high, spread.low))
    if (value := factor_at(loss)) is not None:
        return Multiplier(value, low, high, None)
    if loss < losses[-1]:
        return Multiplier(factors[-1], low, None, "at least")
    return Multiplier(factors[0], None, high, "less than")
