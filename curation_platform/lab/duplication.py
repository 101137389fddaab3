"""Finite pools (Kazdan et al.): what repetition costs, and what it would cost this corpus."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from curation_platform.dedup.k_eff import KEff
from curation_platform.lab.findings import HELD_OUT, Curves, Findings, LabRun, by_seed, times, with_margins
from curation_platform.lab.fitting import Fit, Unidentified
from curation_platform.lab.laws import fit_plane
from curation_platform.models.vocabulary import Ids
from curation_platform.proxy.comparison import Interval, t_interval

FRESH, POOL = "fresh", "pool"


class Corpus(NamedTuple):
    size: KEff
    length: float  # Of its documents, over that of the pools', which are cut short.
    mix_tokens: int


def draw_with_replacement(pool: Sequence[Ids], tokens: int, seed: int) -> list[Ids]:
    random = np.random.default_rng(seed)
    drawn: list[Ids] = []
    while tokens > 0:
        drawn.append(pool[int(random.integers(len(pool)))])
        tokens -= len(drawn[-1]) + 1
    return drawn


def duplication_findings(runs: list[LabRun], corpus: Corpus | None, compute: float | None) -> Findings:
    """A finite pool's run has the measure `POOL`, its number of documents."""
    found = Findings()
    ratios: dict[tuple[float, float], list[float]] = defaultdict(list)
    for run in runs:
        fresh = by_seed(runs, FRESH, HELD_OUT, parameters=run.parameters, tokens=run.tokens)
        if run.arm != FRESH and run.losses and run.seed in fresh:
            ratios[run.compute, run.measures[POOL]].append(run.losses[HELD_OUT] / fresh[run.seed] - 1)
    if not (increases := {cell: t_interval(own) for cell, own in sorted(ratios.items())}):
        return Findings(["No pair of runs finished, so repetition is not measured."])
    said = {
        cell: found.note("frac_inc C={:.2e} K={:.0f}".format(*cell), one, "+.1%") for cell, one in increases.items()
    }
    levels = sorted({level for level, _ in increases})
    largest = [cell for cell in increases if cell[0] == levels[-1]]
    found.sentences.append(
        f"At {levels[-1]:.1e} FLOPs, FracInc is {said[largest[0]]} with {largest[0][1]:,.0f} documents, "
        f"and {said[largest[-1]]} with {largest[-1][1]:,.0f}."
    )
    law = None
    try:
        computes, pools = zip(*increases, strict=True)
        law = fit_plane(computes, pools, [one.mean for one in increases.values()])
        found.sentences.append(f"L = L∞·(1 + a·C^beta·K^−gamma), with {found.note_fit('', law)}, the largest C's.")
        found.sentences.append(
            _prediction(found, law, runs, corpus, compute)
            if corpus
            else "The corpus has no measured K_eff, so nothing is predicted; it needs embeddings and diversity."
        )
    except Unidentified as refusal:
        found.sentences.append(f"The plane law is not fitted, so nothing is predicted: {refusal}.")
    found.curves["frac_inc"] = plot = Curves("documents in the pool, K", "FracInc", [])
    for level in levels:
        own = with_margins(f"C = {level:.1e}", {pool: one for (at, pool), one in increases.items() if at == level})
        between = np.geomspace(own.x[0], own.x[-1], 30)
        fitted = (between.tolist(), (law.curve(level, between) - 1).tolist()) if law else None
        plot.series.append(own._replace(margins=None, fitted=fitted))
    return found


def _prediction(found: Findings, law: Fit, runs: list[LabRun], corpus: Corpus, compute: float | None) -> str:
    """Repeats follow tokens, so the law holds only for compute that is split as its runs split it."""
    slope, intercept = np.polyfit(np.log([run.tokens for run in runs]), np.log([run.compute for run in runs]), 1)
    compute = compute or float(np.exp(intercept) * corpus.mix_tokens**slope)
    tokens = float((compute / np.exp(intercept)) ** (1 / slope))
    size, pool = corpus.size, corpus.length * corpus.size.known
    # The law's interval, taken at each end of K_eff's.
    ends = (law.predict(compute, corpus.length * (one or size.known)) for one in (size.known, size.high, size.low))
    lost = found.note("loss_to_repetition", Interval(*(one[at] - 1 for at, one in enumerate(ends))), ".2%")
    bound = {"about": "about", "at least": "at most", "at most": "at least"}[size.bound]
    factors = {
        "compute": compute / max(run.compute for run in runs),
        "pool": pool / max(run.measures.get(POOL, 0) for run in runs),
    }
    beyond = " and ".join(f"{times(factor)} the largest {name}" for name, factor in factors.items() if factor > 1)
    return (
        f"The corpus's K_eff is {size.bound} {found.note('k_eff', size.known, ',.0f')}, as much text as a pool of "
        f"{found.note('pool', pool, ',.0f')}. At {found.note('compute', compute, '.1e')} FLOPs, which runs like these "
        f"would spend on {found.note('tokens', tokens, '.1e')} tokens, repetition would raise the loss by "
        f"{bound} {lost}." + f" That is extrapolated, to {beyond} that was run." * bool(beyond)
    )
