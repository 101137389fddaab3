"""How varied and how helpful some sets of documents are, side by side."""

import math
from typing import NamedTuple

import numpy as np

from curation_platform.dedup.k_eff import KEff
from curation_platform.dedup.vectors import Vectors
from curation_platform.lab.findings import Curves, Findings, Ranges, Series
from curation_platform.lab.fitting import Array
from curation_platform.proxy.comparison import Interval, t_interval


class Variety(NamedTuple):
    size: KEff
    rungs: tuple[list[int], list[float]]  # Documents, and the mean gap to the nearest.
    influence: Interval | None


def variety_of(vectors: Vectors, influence: Array, cosine: float) -> Variety:
    """The vectors come in random order. Rows of zeros are left out."""
    from curation_platform.dedup.diversity import effective_pool, ladder

    vectors, known = vectors[vectors.any(axis=1)], influence[np.isfinite(influence)].tolist()
    size, fit = effective_pool(vectors, cosine) if len(vectors) > 1 else KEff(None, None, None), ladder(vectors)
    rungs = (fit.sizes, fit.gaps) if fit else ([], [])
    return Variety(size, rungs, t_interval(known) if len(known) > 1 else None)


def interval_of(size: KEff) -> Interval:
    return Interval(size.known, size.low or 1.0, size.high or math.inf)


def change_in_size(before: KEff, after: KEff) -> str:
    """By intervals that do not overlap."""
    old, new = interval_of(before), interval_of(after)
    return "rose" if new.low > old.high else "fell" if new.high < old.low else "did not change measurably"


def describe(found: Findings, name: str, variety: Variety) -> str:
    if (size := variety.size).estimate:
        said = [f"K_eff {found.note(f'{name}.k_eff', interval_of(size), ',.0f')}"]
    else:
        said = [f"K_eff {size.bound} {found.note(f'{name}.k_eff {size.bound}', size.known, ',.0f')}"]
    counts, gaps = variety.rungs
    if counts:
        said.append(f"a gap to the nearest of {found.note(f'{name}.gap', gaps[-1], '.2f')} among {counts[-1]:,}")
        ladders = found.curves.setdefault("ladder", Curves("documents", "gap to the nearest", []))
        ladders.series.append(Series(name, list(map(float, counts)), gaps))
    if variety.influence:
        said.append(f"mean influence {found.note(f'{name}.influence', variety.influence, '+.3g')}")
        found.ranges.setdefault("influence", Ranges("mean influence; higher helps", [])).rows.append(
            (name, *variety.influence)
        )
    return ", ".join(said)
