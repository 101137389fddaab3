"""The job with every signal and the search, what its mix is worth, and the experiments that follow it."""

from harness import Given
from measure import curate

from curation_platform.api import open_home

MINUTE = 60
EXPERIMENTS = (["scaling"], ["duplication"], ["trainer"], ["alignment"], ["ablate", "dedup.allowance"])


def demo(given: Given):
    yield curate(given.scratch / "home", "demo").row("`curate demo`", within_seconds=4 * MINUTE)


def with_every_signal(given: Given):
    """The budget is about what one proxy run reads."""
    home, graph = given.scratch / "home", ("--graph", given.graph) if given.graph else ()
    job = given.input, *graph, "--target", given.need("target"), "--languages", "en", "--tokens", 480_000
    yield curate(home, "run", *job, "--estimate").row("`run --estimate`")
    yield curate(home, "run", *job).row("The first run", within_seconds=15 * MINUTE, within_gb=6)
    yield curate(home, "run").row("A run with nothing to do", within_seconds=10)
    cost = curate(home, "evaluate", "--set", "evaluation.ladder=4")
    multipliers = dict(open_home(home).sql("select arm, multiplier from token_multipliers").rows())
    said = f"Token multiplier {multipliers['selected']:.1f}, against DSIR's {multipliers['dsir']:.1f}"
    yield cost.row("`evaluate`", agreement=said, agrees=multipliers["selected"] >= 4)
    for experiment in EXPERIMENTS:
        yield curate(home, "lab", *experiment).row(f"`lab {experiment[0]}`", within_seconds=15 * MINUTE)
