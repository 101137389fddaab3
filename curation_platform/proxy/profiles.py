"""Describe a policy by what it selects. Loss is a simpler function of that than of the policy's own numbers."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from curation_platform.proxy.regressor import Floats, of_shares

Profile = dict[str, float]  # By a signal's name, or as in "topic 3" and "source code".
_TOP_SCALE = 0.3  # So that it varies about as much as a mean percentile does.


def profile_of(selected: pl.DataFrame, pool: pl.DataFrame, signals: list[str]) -> Profile:
    """Over tokens: each signal's mean percentile, the vote, the documents' length, and shares by topic and source.

    And for each signal, the share of its very best documents that were selected.
    """
    shares = selected["tokens"] / max(selected["tokens"].sum(), 1)
    columns = {name: selected[name].fill_null(50) / 100 for name in signals}
    if "loss" in signals:
        columns |= {"vote": selected["vote"].fill_null(0.5), "loss tails": 2 * (columns["loss"] - 0.5).abs()}
    columns["length"] = selected["tokens"].log1p() / 10
    profile = {name: shares.dot(values) or 0.0 for name, values in columns.items()}
    for name in signals:
        best = pool.top_k(max(1, len(selected) // 20), by=[name, "doc_id"])["doc_id"]
        profile[f"top {name}"] = _TOP_SCALE * int(best.is_in(selected["doc_id"].implode()).sum()) / len(best)
    for group in ("source", "topic"):
        held = selected.select(group, share=shares).drop_nulls().group_by(group).sum()
        profile |= {f"{group} {name}": float(of_shares(share)) for name, share in held.rows()}
    return {name: round(profile[name], 6) for name in sorted(profile)}


def as_matrix(profiles: Sequence[Profile], names: Sequence[str]) -> Floats:
    return np.array([[profile.get(name, 0.0) for name in names] for profile in profiles])


def feature_names(profiles: Sequence[Profile]) -> list[str]:
    return sorted({name for profile in profiles for name in profile})
