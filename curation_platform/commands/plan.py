"""`curate plan`."""

import math
import textwrap
from argparse import Namespace
from typing import Any

from pydantic_core import to_json

from curation_platform.errors import CurationError
from curation_platform.home import Home
from curation_platform.lab.budget import Buy, Cost, Spending, best_of, preset_costs, spend, weigh
from curation_platform.lab.findings import spelled, times
from curation_platform.lab.own_runs import read_number
from curation_platform.models.hardware import devices
from curation_platform.operations.throughput import Throughput, throughput
from curation_platform.report.tables import format_table
from curation_platform.resources.locate import open_runtime
from curation_platform.selection.settings import Budget


def main(arguments: Namespace) -> None:
    hours, parameters, tflops = (_positive(arguments, name) for name in ("gpu_hours", "params", "tflops"))
    home, a_trained_token = Home.locate(arguments.home), 6 * parameters / (tflops * 1e12 * 3600)
    project = home.started_project() if arguments.home else home.project()
    measured = throughput(open_runtime(home, project)) if project.latest else None
    keep = measured.keep if measured else Budget().keep
    marks = [f"Training sustains {tflops:g} TFLOP/s a GPU, at 6·N FLOPs a token. That is assumed; --tflops sets it."]
    costs = None if arguments.preset or not measured else _costs(measured, project.settings.device, tflops, marks)
    basis, costs = ("measured", costs) if costs else ("preset", preset_costs(a_trained_token, keep))
    plan, raw = (spend(hours, a_trained_token, costs, share) for share in (keep, None))
    if not plan.tokens:
        raise CurationError(
            f"calibration and the search alone take {sum(plan.hours.values()):.3g} GPU-hours; give more"
        )
    if basis == "preset":
        marks.append("The split is a rule of thumb, and no measurement. A home that has trained a model gives its own.")
    buys = [
        weigh(raw, spend(hours, a_trained_token, costs, share), multiplier)
        for share, multiplier in (measured.multipliers if measured else {}).items()
    ]
    best = best_of(buys)
    said = [_amounts(plan, parameters, measured), _verdict(best, plan, raw)]
    if measured and basis == "measured" and (factor := plan.tokens / keep / measured.pool_tokens) > 1:
        marks.append(f"Time grows in step with the corpus, to {times(factor)} the one that was measured.")
    if measured and best:
        marks += _beyond_the_runs(parameters / measured.parameters, best.spending.tokens / measured.tokens)
    if arguments.format == "json":
        whole: dict[str, Any] = {"basis": basis, **plan._asdict(), "better_buy": best.verdict if best else None}
        whole |= {"break_even_multiplier": raw.tokens / plan.tokens, "sentences": said, "extrapolations": marks}
        print(to_json(whole, indent=1, ensure_ascii=True).decode())
        return
    rows = [(name, float(f"{spent:.3g}"), f"{spent / hours:.2%}".rjust(7)) for name, spent in plan.hours.items()]
    print(format_table(("stage", "GPU-hours", f"share, {basis}"), rows), end="\n\n")
    print(*(textwrap.fill(one, 110) for one in said), sep="\n\n", end="\n\nExtrapolated or assumed:\n")
    print(*(textwrap.fill(one, 110, initial_indent="- ", subsequent_indent="  ") for one in marks), sep="\n")


def _positive(arguments: Namespace, name: str) -> float:
    if not 1e-9 < (value := read_number(given := getattr(arguments, name))) < 1e18:
        raise CurationError(f"--{name.replace('_', '-')} takes a positive number, not {given}")
    return value


def _costs(measured: Throughput, device: str, tflops: float, marks: list[str]) -> dict[str, Cost] | None:
    if device == "cuda":
        gpus = float(max(1, devices().count(device)))
    elif measured.training_flops:
        gpus = measured.training_flops / (tflops * 1e12)
        days = sum(each for _, each in measured.seconds.values()) * 1e9 / 86_400
        marks.append(
            f"Curation was timed with no GPU, and gains as much from one as training does, {times(1 / gpus)}. "
            f"On this machine it takes {days:.2g} days for a billion clean tokens."
        )
    else:
        return None
    return {name: Cost(once * gpus / 3600, each * gpus / 3600) for name, (once, each) in measured.seconds.items()}


def _beyond_the_runs(size: float, length: float) -> list[str]:
    beyond = [
        f"{times(factor)} the {name}" for name, factor in (("parameters", size), ("tokens", length)) if factor > 1
    ]
    said = f"The multiplier holds at {' and '.join(beyond)} of the runs that showed it. It often shrinks with scale."
    return [said] * bool(beyond) + ["Only the loss that the multiplier was read from counts: the target's, if any."]


def _amounts(plan: Spending, parameters: float, measured: Throughput | None) -> str:
    clean = plan.tokens / plan.keep
    said = (
        f"The model trains on {plan.tokens:.3g} tokens: {plan.tokens / parameters:,.1f} a parameter, where about 20 is "
        f"compute-optimal. Keeping {plan.keep:.1%}, that takes {clean:.3g} clean, distinct tokens"
    )
    if measured:
        crawled = clean * measured.raw_tokens / measured.pool_tokens
        said += f", or {crawled:.3g} as they are crawled. The home has {measured.pool_tokens:.3g} clean ones"
    return f"{said}."


def _verdict(best: Buy | None, plan: Spending, raw: Spending) -> str:
    if best is None:
        return (
            f"Selection is the better buy if its token multiplier is over {raw.tokens / plan.tokens:.2f}, and more raw "
            "data if it is under. `curate lab scaling` or `curate evaluate` measures it for the current mix."
        )
    leads = {
        "selection": "Better selection is the better buy",
        "raw data": "More raw data is the better buy",
        "inconclusive": "The runs cannot tell whether raw data or selection is the better buy",
    }
    mean, low, high = best.worth
    worth = spelled(best.worth, ".2f") if math.isfinite(high) else f"{mean:.2f} ({low:.2f} to beyond what was run)"
    return (
        f"{leads[best.verdict]}: keeping {best.spending.keep:.1%} is worth {worth} times the tokens of spending all "
        f"on unselected text. It breaks even at a multiplier of {best.break_even:.2f}, and needs "
        f"{best.spending.tokens / best.spending.keep:.3g} clean tokens to choose from."
    )
