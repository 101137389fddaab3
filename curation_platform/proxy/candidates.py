"""Policies worth a proxy run."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from curation_platform.selection.policy import Policy, prior
from curation_platform.selection.settings import Mix

# More of each is better for the target.
TARGETED = ("color", "coverage", "influence", "dsir", "quality", "benchmark_similarity")
_RESERVED = (0.0, 0.03, 0.07, 0.15, 0.3)
_PULL = 0.1  # Each change also takes the weights this much of the way back to the prior's.
_MOST_GROUP_WEIGHT = 4.0


class Space(NamedTuple):
    """What policies can weigh."""

    signals: list[str]
    groups: dict[str, list[str]]  # The names of the sources and of the topics, where there are several.


def space_of(pool: pl.DataFrame, signals: list[str]) -> Space:
    names = {group: pool[group].drop_nulls().unique().sort().cast(pl.String).to_list() for group in ("source", "topic")}
    return Space(signals, {group: own for group, own in names.items() if len(own) > 1})


def openings(space: Space) -> list[Policy]:
    """Coverage alone, which balances a mix unaided; then the prior beside each other targeted signal.

    A mean finds documents that are good in all ways. The few that teach a rare skill are at the top of one signal, so
    each gets a little of the budget.
    """
    centre = prior(space.signals).weights
    others = [name for name in TARGETED if name in space.signals and name not in centre]
    beside = [Policy(weights=centre | {name: 1.0}, reserved=dict.fromkeys(others, 0.05)) for name in others]
    return [Policy(weights={"coverage": 1.0})] * ("coverage" in others) + beside


def changed(policy: Policy, space: Space, random: Generator, changes: int) -> Policy:
    """The policy with a few of its parts drawn again."""
    values: dict[str, Any] = policy.model_dump()
    # Centrality acts through the two halves, since both of its ends are wanted.
    ranked = [name for name in space.signals if name != "centrality"]
    odds = {
        "weights": 4 * bool(ranked),
        "reserved": 4 * bool(ranked),
        "loss_band": "loss" in space.signals,
        "min_vote": "loss" in space.signals,
        "central_share": "centrality" in space.signals,
        "temperature": 1,
        **dict.fromkeys(space.groups, 2),
    }
    for part in random.choice(list(odds), changes, p=np.array(list(odds.values())) / sum(odds.values())).tolist():
        if part == "weights":
            values[part] = _moved_weights(values[part], prior(space.signals).weights, ranked, random)
        elif part == "reserved":
            name = ranked[random.integers(len(ranked))]
            shares = values[part] | {name: float(random.choice(_RESERVED))}
            kept = {name: share for name, share in sorted(shares.items()) if share}
            values[part] = kept if sum(kept.values()) < 1 else values[part]
        elif part in space.groups:
            weights = values["mix"]["weights"]
            weights[part] = _moved_groups(weights.get(part, {}), space.groups[part], random)
            values["mix"] = Mix(weights={group: own for group, own in weights.items() if own}).model_dump()
        else:
            values[part] = _CHOICES[part][random.integers(len(_CHOICES[part]))]
    return Policy(**values)


_CHOICES: dict[str, tuple[Any, ...]] = {
    "loss_band": ((0, 100), (0, 95), (0, 70), (15, 100), (30, 95)),
    "min_vote": (0, 0, 0.3, 0.7),
    "central_share": (None, None, 0.25, 0.5, 0.75),
    "temperature": (0, 0, 0.01, 0.03, 0.1),
}


def _moved_weights(
    own: dict[str, float], centre: dict[str, float], names: list[str], random: Generator
) -> dict[str, float]:
    moved = {name: (1 - _PULL) * own.get(name, 0) + _PULL * centre.get(name, 0) for name in names}
    for name in random.choice(names, min(2, len(names)), replace=False).tolist():
        moved[name] += random.normal(0, 0.5 if name in TARGETED else 0.2)
    return {name: round(weight, 2) for name, weight in moved.items() if abs(weight) >= 0.05}


def _moved_groups(own: dict[str, float], names: list[str], random: Generator) -> dict[str, float]:
    """Never to 0: only the user drops a group."""
    logs = {name: (1 - _PULL) * np.log2(weight) for name, weight in own.items() if weight and name in names}
    for name in random.choice(names, min(6, 1 + len(names) // 6), replace=False).tolist():
        logs[name] = logs.get(name, 0) + random.normal(0, 1.2)
    bound = np.log2(_MOST_GROUP_WEIGHT)
    return {
        name: round(float(2 ** np.clip(log, -bound, bound)), 2) for name, log in sorted(logs.items()) if abs(log) > 0.2
    }
