"""What an experiment ends in: its runs, and sentences, numbers and plots."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from curation_platform.lab.fitting import Fit
from curation_platform.proxy.comparison import Interval, paired
from curation_platform.proxy.runs import Curve

HELD_OUT, TARGET = "held_out_bpb", "target_bpb"
TEXTS = {TARGET: "the target", HELD_OUT: "held-out text"}


class LabRun(NamedTuple):
    arm: str
    seed: int
    parameters: int
    tokens: int
    losses: dict[str, float]  # Bits per byte on `HELD_OUT`, and on `TARGET` if there is one. Empty if it diverged.
    measures: dict[str, float]
    curve: Curve
    started: float
    finished: float

    @property
    def compute(self) -> float:
        """In FLOPs."""
        return 6.0 * self.parameters * self.tokens


class Series(NamedTuple):
    name: str
    x: list[float]
    y: list[float]
    margins: tuple[list[float], list[float]] | None = None  # Below and above.
    fitted: tuple[list[float], list[float]] | None = None


class Curves(NamedTuple):
    x: str
    y: str
    series: list[Series]
    log_x: bool = True


class Ranges(NamedTuple):
    unit: str
    rows: list[tuple[str, float, float, float]]
    null: float = 0.0  # What no effect would give.


@dataclass
class Findings:
    sentences: list[str] = field(default_factory=list)
    numbers: dict[str, Interval] = field(default_factory=dict)
    curves: dict[str, Curves] = field(default_factory=dict)
    ranges: dict[str, Ranges] = field(default_factory=dict)

    def note(self, name: str, value: Interval | float, form: str = ".3g") -> str:
        """Record a number, and spell it."""
        self.numbers[name] = value if isinstance(value, Interval) else Interval(value, -math.inf, math.inf)
        return spelled(self.numbers[name], form)

    def note_fit(self, prefix: str, found: Fit) -> str:
        constants = ", ".join(f"{name} = {self.note(prefix + name, one)}" for name, one in found.constants.items())
        error = self.note(f"{prefix}held_out_error", found.held_out_error, ".1%")
        return f"{constants}. It is off by {error} at the {found.held_out_points} of {found.points} points held out"

    def compare(self, plot: str, runs: Iterable[LabRun], arm: str, baseline: str) -> str:
        """Record the paired differences in loss, and spell them."""
        runs, said, is_same = list(runs), [], True
        for text, name in TEXTS.items():
            own, others = (by_seed(runs, one, text) for one in (arm, baseline))
            if len(own.keys() & others.keys()) > 1 and (found := paired(own, others)):
                said.append(f"{found.verdict} on {name}, {self.note(f'{arm}.{text}', found, '+.3f')}")
                is_same &= not any(found)
                self.plot_difference(plot, f"{arm}: {'target' if text == TARGET else 'held out'}", found)
        if not said:
            return "not compared, since its runs diverged"
        return "no different, since both drew the same text" if is_same else f"{', and '.join(said)} bits a byte"

    def plot_difference(self, plot: str, label: str, difference: Interval) -> None:
        ranges = self.ranges.setdefault(plot, Ranges("difference in bits per byte; lower is better", []))
        ranges.rows.append((label, *difference))


def spelled(value: Interval, form: str = ".3g") -> str:
    ends = f" ({value.low:{form}} to {value.high:{form}})" if math.isfinite(value.high - value.low) else ""
    return f"{value.mean:{form}}{ends}"


def by_seed(runs: Iterable[LabRun], arm: str, text: str, **sizes: int) -> dict[int, float]:
    """`sizes` are `parameters` or `tokens`."""
    own = (run for run in runs if run.arm == arm and all(getattr(run, name) == one for name, one in sizes.items()))
    return {run.seed: run.losses[text] for run in own if text in run.losses}


def with_margins(name: str, points: dict[float, Interval]) -> Series:
    own = points.values()
    below, above = [one.mean - one.low for one in own], [one.high - one.mean for one in own]
    return Series(name, [*points], [one.mean for one in own], (below, above) if math.isfinite(sum(above)) else None)


def times(factor: float) -> str:
    """How far something is extrapolated."""
    return f"{factor:.1f} times" if factor < 10 else f"{float(f'{factor:.2g}'):,.0f} times"
