"""A policy as TOML that a user can read, edit and pin."""

import tomlkit

from curation_platform.selection.policy import Policy

_MEANINGS = {
    "loss_band": "percentiles of loss, low and high; documents outside are left out",
    "min_vote": "least share of the reference models that find a document harder than their median",
    "central_share": "of tokens from the most central hosts; the rest is from the least central",
    "combine": "centrality with the score: multiply or add",
    "normalise": "centrality and the score first: rank or exp",
    "unknown_hosts": "keep or drop",
    "temperature": "of the Gumbel noise on the score; 0 takes the best",
    "reverse": "take the worst",
    "weights": "a document's score is this weighted mean of its percentiles",
    "reserved": "shares of the budget for the best by one signal alone, which a mean would pass over",
    "mix": "as the settings of this name, which win over it",
}
_ONLY_BY_HOST = ("combine", "normalise", "unknown_hosts")


def to_toml(policy: Policy) -> str:
    values = policy.model_dump(mode="json", exclude_none=True) | {"mix": policy.mix.model_dump(exclude_defaults=True)}
    document = tomlkit.document()
    for name, meaning in _MEANINGS.items():
        if name not in values:
            document.add(tomlkit.comment(f"{name} = 0.5  # {meaning}"))
        elif values[name] != {} and not (name in _ONLY_BY_HOST and policy.central_share is None):
            document.add(name, tomlkit.item(values[name]).comment(meaning))
    return tomlkit.dumps(document)
