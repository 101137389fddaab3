"""What a grid over model size, tokens and selection shows."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from curation_platform.lab import laws
from curation_platform.lab.findings import (
    HELD_OUT,
    TARGET,
    TEXTS,
    Curves,
    Findings,
    LabRun,
    Series,
    by_seed,
    with_margins,
)
from curation_platform.lab.fitting import Array, Fit, Unidentified
from curation_platform.proxy.comparison import Interval, Multiplier, paired, token_multiplier
from curation_platform.proxy.runs import RANDOM_CLEAN

Point = tuple[float, float, float]  # Parameters, tokens and loss.
# A spike's relative error is over both the least, and the factor times the median's. That is 7 deviations of noise.
_LEAST_SPIKE, _SPIKE_FACTOR = 0.02, 10
_TRIMMINGS = 4


def kept(share: float) -> str:
    """The name of a sweep's arm."""
    return f"keep {share:g}"


def law_of_own_runs(points: Sequence[Point]) -> Findings:
    found, is_spike = Findings(), _spikes(table := np.array(points, float))
    sound = [point for point, left_out in zip(points, is_spike, strict=True) if not left_out]
    _describe_law(found, laws.fit_scaling(*table[~is_spike].T), sound, "loss")
    found.sentences += (
        f"The run with {size:.3g} parameters and {tokens:.3g} tokens is left out: its loss, {loss:g}, is far from "
        "the law of the others."
        for size, tokens, loss in table[is_spike]
    )
    return found


def _spikes(table: Array) -> NDArray[np.bool_]:
    """Up to a tenth of the runs, such as those that diverged. One would bend least squares, or defeat it."""
    is_trusted = np.ones(len(table), bool)
    for _ in range(_TRIMMINGS):
        errors = np.abs(laws.scaling_errors(table[is_trusted], table))
        is_trusted = errors <= np.sort(errors)[-1 - len(table) // 10]
    return ~is_trusted & (errors > max(_LEAST_SPIKE, _SPIKE_FACTOR * float(np.median(errors))))


def scaling_findings(runs: list[LabRun], shares: list[float], base: tuple[int, int]) -> Findings:
    """`base` is the parameters and tokens of the sweep's runs."""
    found, text = Findings(), TARGET if any(TARGET in run.losses for run in runs) else HELD_OUT
    grid = [run for run in runs if run.arm == RANDOM_CLEAN and run.losses]
    # A seed's luck is shared by its runs, so the sweep's further seeds would bend the law at one size.
    seeds = {run.seed for run in grid if run.parameters != base[0]}
    points = [(run.parameters, run.tokens, run.losses[text]) for run in grid if run.seed in seeds]
    unit = f"bits per byte on {TEXTS[text]}"
    try:
        _describe_law(found, laws.fit_scaling(*np.reshape(points, (-1, 3)).T), points, unit)
    except Unidentified as refusal:
        found.sentences.append(f"L(N, D) is not fitted: {refusal}.")
        found.curves["loss"] = _plot(points, None, unit)
        _describe_tokens(found, [(tokens, loss) for size, tokens, loss in points if size == base[0]], base[0])
    _describe_selection(found, runs, text)
    _describe_sweep(found, runs, shares, base, text)
    return found


def _describe_law(found: Findings, law: Fit, points: Sequence[Point], unit: str) -> None:
    found.sentences.append(f"L = E + A/N^alpha + B/D^beta, with {found.note_fit('', law)}.")
    _, a, b, alpha, beta = law.estimates
    compute = max(size * tokens for size, tokens, _ in points)
    best = (alpha * a / (beta * b) * compute**beta) ** (1 / (alpha + beta))
    sizes, counts, _ = zip(*points, strict=True)
    is_within = min(sizes) <= best <= max(sizes) and min(counts) <= compute / best <= max(counts)
    found.sentences.append(
        f"At the largest run's compute, the law is lowest at {found.note('tokens_a_parameter', compute / best**2)} "
        f"tokens a parameter{'' if is_within else ' (extrapolated)'}."
    )
    found.curves["loss"] = _plot(points, law, unit)


def _describe_tokens(found: Findings, points: list[tuple[int, float]], size: int) -> None:
    try:
        law = laws.fit_tokens([tokens for tokens, _ in points], [loss for _, loss in points])
    except Unidentified as refusal:
        found.sentences.append(f"Nor is L(D) at {size:,} parameters: {refusal}.")
    else:
        found.sentences.append(f"At {size:,} parameters, L = E + B/D^beta, with {found.note_fit('one_size.', law)}.")


def _plot(points: Sequence[Point], law: Fit | None, unit: str) -> Curves:
    by_size: dict[float, list[Point]] = defaultdict(list)
    for point in sorted(points):
        by_size[point[0]].append(point)
    if law and len(by_size) > 10:  # Too many for a line each.
        sizes, counts, losses = zip(*points, strict=True)
        ends = [min(losses), max(losses)]
        runs = Series("runs", law.curve(sizes, counts).tolist(), list(losses), fitted=(ends, ends))
        return Curves("the law's loss", unit, [runs], log_x=False)
    series = []
    for size, own in by_size.items():
        _, counts, losses = zip(*own, strict=True)
        between = np.geomspace(counts[0], counts[-1], 30)
        fitted = (between.tolist(), law.curve(size, between).tolist()) if law else ([], [])
        series.append(Series(f"N = {size:,.0f}", list(counts), list(losses), fitted=fitted))
    return Curves("tokens", unit, series)


def _multiplier(runs: list[LabRun], arm: str, size: int, tokens: int, text: str) -> Multiplier | None:
    counts = {run.tokens for run in runs if (run.arm, run.parameters) == (RANDOM_CLEAN, size) and run.tokens >= tokens}
    ladder = {count // tokens: by_seed(runs, RANDOM_CLEAN, text, parameters=size, tokens=count) for count in counts}
    own = by_seed(runs, arm, text, parameters=size, tokens=tokens)
    return token_multiplier(own, {factor: rung for factor, rung in ladder.items() if rung.keys() >= own.keys()})


def as_interval(multiplier: Multiplier, verdict: str) -> Interval:
    """An end that is beyond the ladder is open, unless the `verdict` against as much random text says on which side."""
    value, low, high, bound = multiplier
    low = low or (value if (bound, verdict) == ("at least", "better") else 0.0)
    return Interval(value, low, high or (value if (bound, verdict) == ("less than", "worse") else np.inf))


def _describe_selection(found: Findings, runs: list[LabRun], text: str) -> None:
    points = []
    for arm, size, tokens in sorted({(run.arm, run.parameters, run.tokens) for run in runs if run.arm != RANDOM_CLEAN}):
        if (multiplier := _multiplier(runs, arm, size, tokens, text)) and not multiplier.bound:
            own, random = (by_seed(runs, one, text, parameters=size, tokens=tokens) for one in (arm, RANDOM_CLEAN))
            seeds = own.keys() & random.keys()
            points.append((multiplier.value, *(fmean(one[seed] for seed in seeds) for one in (random, own))))
    multipliers, randoms, losses = np.array(points).reshape(-1, 3).T
    if len(points):
        found.sentences.append(
            f"On {TEXTS[text]}, {len(points)} selections have a token multiplier "
            f"from {multipliers.min():.2f} to {multipliers.max():.2f}."
        )
    try:
        term = laws.fit_selection_term(multipliers, randoms, losses)
        found.sentences.append(f"The selection term C/S^gamma has {found.note_fit('selection.', term)}.")
    except Unidentified as refusal:
        found.sentences.append(f"The selection term C/S^gamma is not fitted: {refusal}.")
    fitted: tuple[list[float], list[float]] = [], []
    try:
        law = laws.fit_quality(multipliers, losses / randoms)
        found.sentences.append(f"L ∝ Q^(−gamma) has {found.note_fit('quality.', law)}.")
        fitted = sorted(multipliers.tolist()), law.curve(np.sort(multipliers)).tolist()
    except Unidentified as refusal:
        found.sentences.append(f"L ∝ Q^(−gamma) is not fitted: {refusal}.")
    if len(points):
        series = Series("selections", multipliers.tolist(), (losses / randoms).tolist(), fitted=fitted)
        found.curves["selection"] = Curves("token multiplier", "loss over random text's", [series], log_x=False)


def _describe_sweep(found: Findings, runs: list[LabRun], shares: list[float], base: tuple[int, int], text: str) -> None:
    size, tokens = base
    random = by_seed(runs, RANDOM_CLEAN, text, parameters=size, tokens=tokens)
    losses = {share: by_seed(runs, kept(share), text) for share in sorted(shares, reverse=True)}
    gains = {share: gain for share, own in losses.items() if (gain := paired(own, random))}
    if len(gains) < 2:
        found.sentences.append("The pool is too small for a sweep of the kept share; lower lab.tokens.")
        return
    found.curves["keep"] = Curves(
        "share kept", f"bits per byte on {TEXTS[text]}, less random", [with_margins("", gains)]
    )
    best = min(gains, key=lambda share: gains[share].mean)
    level = next(share for share in gains if not ((gap := paired(losses[share], losses[best])) and gap.low > 0))
    said = {share: found.note(f"{kept(share)}.difference", gain, "+.3f") for share, gain in gains.items()}
    if gains[best].verdict != "better":
        verdict = "No kept share beats random text beyond seed noise"
    elif level == min(gains):
        verdict = f"Selection's gain has not levelled off at {level:.1%} kept, the least that the pool allows"
    else:
        verdict = f"Selection's gain levels off at {found.note('levels_off_at', level, '.1%')} kept"
    found.sentences.append(
        f"{verdict}: the best share, {best:.1%}, is {said[best]} bits a byte from random on {TEXTS[text]}."
    )
    measured: dict[float, float] = {}
    for share in gains:
        if multiplier := _multiplier(runs, kept(share), size, tokens, text):
            found.note(f"{kept(share)}.multiplier", as_interval(multiplier, gains[share].verdict))
            measured |= {} if multiplier.bound else {share: multiplier.value}
    if gains[best].verdict == "better":
        _describe_ceiling(found, measured)


def _describe_ceiling(found: Findings, measured: dict[float, float]) -> None:
    try:
        ceiling = laws.fit_ceiling([*measured], [*measured.values()])
        constants, most = found.note_fit("ceiling.", ceiling), found.note("ceiling", ceiling.predict(1e-300))
        found.sentences.append(
            f"The multiplier's ceiling is {most} (extrapolated), from S = 1 + rise·(1 − keep^k) with {constants}."
        )
    except Unidentified as refusal:
        found.sentences.append(f"The multiplier's ceiling is not fitted: {refusal}.")
