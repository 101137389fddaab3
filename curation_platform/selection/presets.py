"""The plain recipes, by name."""

from curation_platform.selection.policy import RANDOM, Policy, prior

_FIXED = {
    "random": RANDOM,
    "loss-band": Policy(loss_band=(30, 95)),
    "vote": Policy(min_vote=0.7),
    "influence": Policy(weights={"influence": 1}),
    "color": Policy(weights={"color": 1}),
    "dsir": Policy(weights={"dsir": 1}),
    "coverage": Policy(weights={"coverage": 1}),
    "quality": Policy(weights={"quality": 1}),
    "semdedup": RANDOM,  # Its work is done by `dedup.rule`.
    "central": Policy(central_share=1, unknown_hosts="drop"),
    "peripheral": Policy(central_share=0, unknown_hosts="drop"),
}
NAMES = (*_FIXED, "webgraphmix", "prior")


def preset(name: str, signals: list[str]) -> Policy:
    if name == "webgraphmix":
        weights = {"quality": 1.0} if "quality" in signals else {}
        return Policy(weights=weights, central_share=0.5, normalise="exp", unknown_hosts="drop")
    return prior(signals) if name == "prior" else _FIXED[name]
