"""What the search found, in a line or two."""

from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store
from curation_platform.store.tables import SIGNAL_EFFECTS

_SHOWN = 5


def search_findings(store: Store, policy: Manifest) -> list[str]:
    if (spearman := policy.facts.get("held_out_spearman")) is None:
        return []
    (effects,) = map(store.read, policy.shards(SIGNAL_EFFECTS.name))
    largest = ", ".join(f"{name} {effect:+.3f}" for name, effect in effects.head(_SHOWN).rows())
    return [
        f"the regressor predicts {policy.facts['fitted_runs']} held-out runs at Spearman {spearman:.2f}, "
        f"with a median error of {policy.facts['held_out_error']:.3f}",
        f"dev bits a byte with more of: {largest}",
    ]
