"""An evaluation's runs as tables."""

from collections import defaultdict
from itertools import permutations
from typing import Any

import polars as pl

from curation_platform.proxy.capabilities import capability_of
from curation_platform.proxy.comparison import paired, t_interval, token_multiplier
from curation_platform.proxy.runs import RANDOM_CLEAN, SELECTED, ArmRun
from curation_platform.stages.evaluation_data import LADDER
from curation_platform.stages.proxy_model import Loss, bits_per_byte
from curation_platform.store.manifest import Output
from curation_platform.store.store import Store
from curation_platform.store.tables import (
    EVALUATION,
    EVALUATION_DIFFERENCES,
    EVALUATION_SUMMARY,
    EVALUATION_TASKS,
    TOKEN_MULTIPLIERS,
)

Scope = tuple[str, str]  # As in ("task", "piqa").
_TARGET: Scope = ("all", "target")


def tabulate(store: Store, runs: list[ArmRun], tokens: int, capabilities: dict[str, str]) -> Output:
    losses: dict[Scope, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    ladder: dict[int, dict[int, float]] = defaultdict(dict)
    for run in runs:
        if run.target_bpb is not None and run.arm == LADDER:
            ladder[run.tokens // tokens][run.seed] = run.target_bpb
        elif run.target_bpb is not None:
            for scope, loss in _by_scope(run, capabilities).items():
                losses[scope][run.arm][run.seed] = loss
    differences = {
        (*scope, arm, baseline): found
        for scope, arms in losses.items()
        for arm, baseline in permutations(arms, 2)
        if (found := paired(arms[arm], arms[baseline]))
    }
    multipliers = {arm: factor for arm, own in losses[_TARGET].items() if (factor := token_multiplier(own, ladder))}
    rows: list[tuple[Any, list[tuple[Any, ...]]]] = [
        (EVALUATION, [(run.arm, run.seed, run.tokens, run.target_bpb, run.off_target_bpb) for run in runs]),
        (
            EVALUATION_TASKS,
            [
                (run.arm, run.seed, run.tokens, task, capability_of(task, capabilities), one.bits / one.bytes, *one[1:])
                for run in runs
                for task, one in run.tasks.items()
            ],
        ),
        (
            EVALUATION_SUMMARY,
            [
                (*scope, arm, len(own), *t_interval(list(own.values())))
                for scope, arms in losses.items()
                for arm, own in arms.items()
            ],
        ),
        (EVALUATION_DIFFERENCES, [(*key, *found, found.verdict) for key, found in differences.items()]),
        (TOKEN_MULTIPLIERS, [(arm, *found) for arm, found in multipliers.items()]),
    ]
    said = [
        f"{found.verdict} against {baseline} ({found.mean:+.3f} bits a byte)"
        for baseline in (RANDOM_CLEAN, "dsir")
        if (found := differences.get((*_TARGET, SELECTED, baseline)))
    ]
    failed = sum(run.target_bpb is None for run in runs)
    return Output(
        tables={
            table.name: [store.write(table, "", pl.DataFrame(own, table.columns, orient="row"))] for table, own in rows
        },
        rows_in=len(runs),
        rows_out=len(runs),
        summary=f"the mix is {', and '.join(said) or 'not compared'}" + f"; {failed} runs diverged" * bool(failed),
        facts={"tokens": tokens, "parameters": runs[0].parameters, "diverged": failed},
    )


def _by_scope(run: ArmRun, capabilities: dict[str, str]) -> dict[Scope, float]:
    parts: dict[Scope, list[Loss]] = defaultdict(list)
    for task, result in run.tasks.items():
        for scope in (_TARGET, ("capability", capability_of(task, capabilities)), ("task", task)):
            parts[scope].append(Loss(result.bits, result.bytes))
    off_target = {} if run.off_target_bpb is None else {("all", "off_target"): run.off_target_bpb}
    return {scope: bits_per_byte(own) for scope, own in parts.items()} | off_target
