"""The selection that synthetic text gets: the distinct texts with the highest influence, up to half of the tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from curation_platform.engine.worker import Measure
from curation_platform.stages.influence_scores import Target
from curation_platform.store.store import Store

KEPT_SHARE = 0.5


class Judge(NamedTuple):
    """A reference model that trained on no synthetic text, and its step toward what is wanted."""

    base: Measure
    target: Target

    def influence(
        self, store: Store, texts: Sequence[str], hosts: Sequence[str | None] | None = None
    ) -> NDArray[np.float64]:
        """NaN for a text with nothing to predict. A real text's host finds the model that has not seen it."""
        rows = pl.DataFrame(
            {"text": texts, "host": hosts or [None] * len(texts)}, dict.fromkeys(("text", "host"), pl.String)
        )
        return self.target.influence(*(one.compute(store, rows) for one in (self.base, self.target.stepped))).to_numpy()


def reselect(influence: NDArray[np.float64], names: Sequence[object], tokens: Sequence[int]) -> list[int]:
    """Positions, in their own order. Texts of one name are copies."""
    due, chosen = KEPT_SHARE * sum(tokens), dict[object, int]()
    for at in np.argsort(-influence, kind="stable").tolist():
        if due > 0 and chosen.setdefault(names[at], at) == at:
            due -= tokens[at]
    return sorted(chosen.values())
