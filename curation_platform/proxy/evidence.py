"""Choose a policy from proxy runs. The prior stays unless another beats it by more than seed noise."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, variance
from typing import NamedTuple

from curation_platform.proxy.comparison import paired
from curation_platform.selection.policy import Policy

_FALSE_WIN_RATE = {False: 0.005, True: 0.045}  # Over all the challengers with one run, and over all with several.


class Trial(NamedTuple):
    policy: Policy
    seed: int
    dev_bpb: float


class Standing(NamedTuple):
    policy: Policy
    runs: int
    dev_bpb: float
    gain: float | None  # Over the prior, on the seeds that both ran.
    margin: float | None  # The gain that noise could explain.


def diverged(trials: Sequence[Trial]) -> set[str]:
    return {trial.policy.id for trial in trials if not math.isfinite(trial.dev_bpb)}


def standings(trials: Sequence[Trial], prior: Policy) -> list[Standing]:
    """One row a policy, best first. A policy that has ever diverged is left out."""
    from scipy.special import stdtrit  # Student's quantile, without the second that scipy.stats takes to load.

    policies: dict[str, Policy] = {}
    losses: dict[str, dict[int, float]] = defaultdict(dict)
    failed = diverged(trials)
    for trial in trials:
        if trial.policy.id not in failed:
            policies[trial.policy.id] = trial.policy
            losses[trial.policy.id][trial.seed] = trial.dev_bpb
    baseline = losses.get(prior.id, {})
    rows = []
    for policy_id, by_seed in losses.items():
        gains = [baseline[seed] - by_seed[seed] for seed in sorted(by_seed) if seed in baseline]
        gains = gains[1:] or gains  # The first seed picked it, so its luck there is no evidence.
        gain = fmean(gains) if gains else None
        margin = None
        # The noise is measured on the other policies, so a challenger's own runs only move its gain.
        repeated = [list(runs.values()) for key, runs in losses.items() if key != policy_id and len(runs) > 1]
        if gains and repeated and policy_id != prior.id:
            freedom = sum(len(values) - 1 for values in repeated)
            noise = sum((len(values) - 1) * variance(values) for values in repeated) / freedom
            # The few that ran on several seeds must not pay for the many that were only tried.
            peers = sum((len(runs) > 1) == (len(by_seed) > 1) for key, runs in losses.items() if key != prior.id)
            critical = stdtrit(freedom, 1 - _FALSE_WIN_RATE[len(by_seed) > 1] / peers)
            margin = float(critical * math.sqrt(2 * noise / len(gains)))
        rows.append(Standing(policies[policy_id], len(by_seed), fmean(by_seed.values()), gain, margin))
    return sorted(rows, key=lambda row: (row.gain is None, -(row.gain or 0), row.dev_bpb, row.policy.id))


def winner(rows: list[Standing], prior: Policy) -> Policy:
    """The largest gain that noise cannot explain, so that one lucky run does not outrank several good ones."""
    sure = [(row.gain - row.margin, row.policy) for row in rows if row.gain and row.margin is not None]
    gain, policy = max(sure, key=lambda pair: pair[0], default=(0, prior))
    return policy if gain > 0 else prior


def best_of_own(rows: list[Standing], trials: Sequence[Trial]) -> tuple[Policy, str]:
    """The lowest mean loss, since large runs are too few for a test to decide; and what its lead is worth."""
    ranked = [row.policy for row in sorted(rows, key=lambda row: (row.dev_bpb, row.policy.id))]
    if len(ranked) == 1:
        return ranked[0], "it has no rival"
    lead = paired(*({one.seed: one.dev_bpb for one in trials if one.policy == policy} for policy in ranked[:2]))
    if lead is None or math.isinf(lead.high):
        return ranked[0], "too few seeds are shared to tell its lead from noise"
    return ranked[0], f"its lead is {'more than' if lead.verdict == 'better' else 'within'} seed noise"
