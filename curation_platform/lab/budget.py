"""Split a budget between curation and training, and weigh more raw data against selection."""

from typing import NamedTuple

from curation_platform.proxy.comparison import Interval

TRAINING = "training"
PRESET = {"cleaning": 0.15, "dedup": 0.03, "loss": 0.06, "influence": 0.08, "ensemble": 0.10, TRAINING: 0.58}
_ALWAYS = ("cleaning", "dedup")  # Even text that is not selected needs these.


class Cost(NamedTuple):
    """In GPU-hours."""

    once: float
    a_token: float  # For each clean, distinct token.


class Spending(NamedTuple):
    keep: float
    hours: dict[str, float]
    tokens: float  # That are trained on.


def spend(hours: float, a_trained_token: float, costs: dict[str, Cost], keep: float | None) -> Spending:
    """With no `keep`, nothing is scored, and all clean, distinct text is trained on."""
    costs = {name: cost for name, cost in costs.items() if keep or name in _ALWAYS}
    share, left = keep or 1.0, hours - sum(cost.once for cost in costs.values())
    tokens = max(left, 0) / (a_trained_token + sum(cost.a_token for cost in costs.values()) / share)
    spent = {name: cost.once + cost.a_token * tokens / share for name, cost in costs.items()}
    return Spending(share, spent | {TRAINING: tokens * a_trained_token}, tokens)


def preset_costs(a_trained_token: float, keep: float) -> dict[str, Cost]:
    """The costs at which `spend` gives the preset's shares."""
    unit = a_trained_token * keep / PRESET[TRAINING]
    return {name: Cost(0, share * unit) for name, share in PRESET.items() if name != TRAINING}


class Buy(NamedTuple):
    spending: Spending
    break_even: float  # The multiplier at which it only matches spending all on more raw data.
    worth: Interval  # What it learns, over what more raw data would teach.

    @property
    def verdict(self) -> str:
        return "selection" if self.worth.low > 1 else "raw data" if self.worth.high < 1 else "inconclusive"


def weigh(raw: Spending, selected: Spending, multiplier: Interval) -> Buy:
    break_even = raw.tokens / selected.tokens
    return Buy(selected, break_even, Interval(*(end / break_even for end in multiplier)))


def best_of(buys: list[Buy]) -> Buy | None:
    """The one that is surest to pay. Raw data wins only if it beats them all."""
    return max(buys, key=lambda buy: (buy.verdict != "raw data", buy.worth.low, buy.worth.mean), default=None)
