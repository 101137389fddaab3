"""An evaluation, as `curate evaluate` prints it."""

from typing import Any

import polars as pl

from curation_platform.proxy.runs import BUILT_IN_ARMS, RANDOM_CLEAN, SELECTED
from curation_platform.report.progress import duration
from curation_platform.report.tables import format_table
from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store
from curation_platform.store.tables import (
    EVALUATION_DIFFERENCES,
    EVALUATION_SUMMARY,
    EVALUATION_TASKS,
    TOKEN_MULTIPLIERS,
)

_SELECTING = ("calibration", "embeddings", "loss_scores", "influence_scores", "classifier_scores", "host_centrality")


def arm_rows(store: Store, result: Manifest) -> list[tuple[str | None, ...]]:
    """Each arm with its loss, its difference from the baseline, its multiplier and its loss off target."""
    summary, gaps = store.read(result.shards(EVALUATION_SUMMARY.name)[0]), _gaps(store, result)
    means = {(row["name"], row["arm"]): row for row in summary.filter(scope="all").to_dicts()}
    factors = {row["arm"]: _multiplier(row) for row in store.read(result.shards(TOKEN_MULTIPLIERS.name)[0]).to_dicts()}
    return [
        (
            arm,
            _interval(means["target", arm], "bits_per_byte", ""),
            _difference(gaps.get(("all", "target", arm, RANDOM_CLEAN))),
            factors.get(arm),
            _interval(means["off_target", arm], "bits_per_byte", ""),
        )
        for arm in summary["arm"].unique(maintain_order=True)
    ]


def _gaps(store: Store, result: Manifest) -> dict[tuple[str, ...], dict[str, Any]]:
    rows = store.read(result.shards(EVALUATION_DIFFERENCES.name)[0]).to_dicts()
    return {(row["scope"], row["name"], row["arm"], row["baseline"]): row for row in rows}


def evaluation_report(store: Store, result: Manifest) -> str:
    summary, tasks = (store.read(result.shards(table.name)[0]) for table in (EVALUATION_SUMMARY, EVALUATION_TASKS))
    facts, arms = result.facts, summary["arm"].unique(maintain_order=True).to_list()
    gaps, by_arm = _gaps(store, result), arm_rows(store, result)
    pairs = [(SELECTED, arm) for arm in arms if arm not in (SELECTED, RANDOM_CLEAN)]
    own = [arm for arm in arms if arm not in BUILT_IN_ARMS]
    pairs += [(one, other) for at, one in enumerate(own) for other in own[at + 1 :]]
    short = f" (all that {facts['shortened_by']} has)" if facts["shortened_by"] else ""
    parts = [
        f"{facts['parameters']:,} parameters, {facts['tokens']:,} tokens{short}, {facts['seeds']} paired seeds; "
        "bits per byte on test text, with 95% intervals",
        format_table(("arm", "target", f"less {RANDOM_CLEAN}", "token multiplier", "off target"), by_arm),
        format_table(
            ("arm", "less", "target"), [(*pair, _difference(gaps.get(("all", "target", *pair)))) for pair in pairs]
        ),
        _by_task(summary, gaps, arms),
        _accuracy(tasks, arms),
        _cost(store, result),
    ]
    return "\n\n".join(parts)


def _interval(row: dict[str, Any], column: str, sign: str) -> str:
    return f"{row[column]:{sign}.3f} ± {(row['high'] - row['low']) / 2:.3f}"


def _difference(row: dict[str, Any] | None) -> str | None:
    return (row and f"{_interval(row, 'difference', '+')} {row['verdict']}") or None


def _multiplier(row: dict[str, Any]) -> str:
    if row["bound"] and not (row["low"] or row["high"]):
        return f"{row['bound']} {row['multiplier']:g}"
    low, high = (f"{row[end]:.1f}" if row[end] else other for end, other in (("low", "under 1"), ("high", "more")))
    return f"{row['bound'] or ''} {row['multiplier']:.1f} ({low} to {high})".lstrip()


def _by_task(summary: pl.DataFrame, gaps: dict[tuple[str, ...], dict[str, Any]], arms: list[str]) -> str:
    rows = []
    for (scope, name), own in (
        summary.filter(pl.col("scope") != "all").sort("scope", "name").group_by("scope", "name", maintain_order=True)
    ):
        losses = dict(own.select("arm", "bits_per_byte").rows())
        gap = _difference(gaps.get((scope, name, SELECTED, RANDOM_CLEAN)))
        rows.append((scope, name, *(f"{losses[arm]:.3f}" for arm in arms), gap))
    return format_table(("", "", *arms, f"selected less {RANDOM_CLEAN}"), rows)


def _accuracy(tasks: pl.DataFrame, arms: list[str]) -> str:
    if not len(scored := tasks.drop_nulls("accuracy").filter(pl.col("arm").is_in(arms))):
        return "No accuracy: it needs multiple-choice tasks, and a model of evaluation.accuracy_from parameters."
    rows = []
    for (task,), own in scored.sort("task").group_by("task", maintain_order=True):
        found = dict(own.group_by("arm").agg(pl.mean("accuracy")).rows())
        rows.append((task, own["questions"][0], f"{own['chance'][0]:.1%}", *(f"{found[arm]:.1%}" for arm in arms)))
    return format_table(("accuracy", "questions", "chance", *arms), rows)


def _cost(store: Store, result: Manifest) -> str:
    made = store.manifests()
    scoring = sum(one.work.seconds for one in made if one.asset in _SELECTING)
    searching = sum(one.work.seconds for one in made if one.asset == "proxy_runs")
    lines = [f"Selection has cost this home {duration(scoring)} of scoring and {duration(searching)} of search."]
    mixes = {
        one.arguments["cut"]
        for one in made
        if one.asset == result.asset and one.facts.get("test") == result.facts["test"]
    }
    if len(mixes) > 1:
        lines.append(f"This test text has now judged {len(mixes)} mixes. Choosing among them by it makes it dev text.")
    return "\n".join(lines)
