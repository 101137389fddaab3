"""Semantic duplicates. Openings find the candidates; the words, and then every window, must agree."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from curation_platform.dedup.components import find_components
from curation_platform.dedup.vectors import Vectors, cut
from curation_platform.dedup.wording import relation, wording

Row = dict[str, Any]
Pair = tuple[str, str, float]

MAX_WINDOWS = 64
_MIN_LENGTH_RATIO = 0.5
_BETTERS = 16
_TILE = 1024


def candidate_pairs(db: DuckDBPyConnection, cosine: float) -> None:
    """Create `pairs (doc_id, better, bar)`, of one language and like length, whose openings reach `cosine`.

    Reads `edges (one, other, cosine)`, between the ranks of `candidates (rank, doc_id, age, words, language)`.
    """
    db.execute(
        """create temp table alike as
           select distinct greatest(one, other) as rank, least(one, other) as better_rank
           from edges join candidates a on a.rank = one join candidates b on b.rank = other
           -- Sentence models cannot tell `a + b` from `a - b`.
           where cosine >= $cosine and a.language = b.language and a.language != 'code'""",
        {"cosine": cosine},
    )
    find_components(db, "from alike")
    db.execute(f"""
        create temp table pairs as
        select own.doc_id, better.doc_id as better, 0.0::double as bar
        -- Among many copies, the best is seldom one of a document's nearest.
        from (from alike union select rank, component from components where rank != component)
        join candidates own using (rank) join candidates better on better.rank = better_rank
        where own.age = 0 and least(own.words, better.words) >= {_MIN_LENGTH_RATIO} * greatest(own.words, better.words)
        qualify row_number() over (partition by own.rank order by better_rank) <= {_BETTERS}""")


def group_pairs(db: DuckDBPyConnection) -> None:
    """Create `suspects`: the documents of `pairs` by component, each with the better ones that it is paired with."""
    ranked = """
        select own.rank, better.rank as better_rank, better, bar
        from pairs join candidates own using (doc_id) join candidates better on better.doc_id = better"""
    find_components(db, f"select rank, better_rank from ({ranked})")
    db.execute(f"""
        create or replace temp table suspects as
        select doc_id, words, rank, component, betters, bars, uses
        from components join candidates using (rank)
        left join (
            select rank, list(better order by better_rank) as betters, list(bar order by better_rank) as bars
            from ({ranked}) group by rank) using (rank)
        left join (select better as doc_id, count(*) as uses from pairs group by all) using (doc_id)""")


def _beside_betters[T](component: Iterable[Row], read: Callable[[Row], T]) -> Iterator[tuple[str, str, float, T, T]]:
    """Each pair, its bar and both its sides. A document is held only until its last pair."""
    held: dict[str, tuple[T, int]] = {}
    for row in component:
        own = read(row)
        for better, bar in zip(row["betters"] or (), () if row["bars"] is None else row["bars"], strict=True):
            other, uses = held.pop(better)
            if uses > 1:
                held[better] = other, uses - 1
            yield row["doc_id"], better, bar, own, other
        if row["uses"]:
            held[row["doc_id"]] = own, row["uses"]


def screen_wording(component: Iterable[Row], cosine: float, rewrite_cosine: float) -> Iterator[Pair]:
    """The pairs that are worth embedding whole, each with the cosine that its windows must reach."""
    bars = {"may_repeat": cosine, "may_rewrite": min(cosine, rewrite_cosine)}
    for document, better, _, own, other in _beside_betters(component, lambda row: wording(row["text"])):
        if bar := bars.get(relation(own, other)):
            yield document, better, bar


def compare_windows(component: Iterable[Row], stored_width: int, width: int) -> Iterator[Pair]:
    """In order of rank, remove each document whose every window is close to one that was kept."""
    removed: set[str] = set()

    def windows(row: Row) -> Vectors:
        """Zeros, which match nothing, if the model cannot read the document."""
        return cut(row["embedding"].astype(np.float32).reshape(-1, stored_width) * row["legible"], width)

    for document, better, bar, own, other in _beside_betters(component, windows):
        if document not in removed and better not in removed and (weakest := weakest_window(own, other)) >= bar:
            removed.add(document)
            yield document, better, weakest


def weakest_window(one: Vectors, other: Vectors) -> float:
    """The lowest, over `one`'s windows, of a window's best cosine near its own place in `other`.

    Two texts are not cut at the same sentences, so a window can also match the sum of two in a row.
    """
    places, other_places = ((np.arange(len(side)) + 0.5) / len(side) for side in (one, other))
    aligned = np.abs(places[:, None] - other_places) <= 1.5 / min(len(one), len(other))
    straddling = cut(other[1:] + other[:-1], other.shape[1])
    cosines = one.astype(np.float64) @ np.concatenate([other, straddling]).T
    aligned = np.concatenate([aligned, aligned[:, 1:] | aligned[:, :-1]], axis=1)
    return float(min(np.where(aligned, cosines, -1).max(axis=1).min(), 1))


def semdedup(cluster: Iterable[Row], cosine: float) -> Iterator[Pair]:
    """SemDeDup's rule. From the farthest from the centre on, remove what is close to any before it, kept or not."""
    ids, rows = zip(*((row["doc_id"], row["embedding"]) for row in cluster), strict=True)
    vectors = np.array(rows, np.float32)
    survivor = list(range(len(ids)))
    for start in range(0, len(ids), _TILE):
        cosines = np.tril(vectors[start : start + _TILE] @ vectors[: start + _TILE].T, start - 1)
        for at in np.flatnonzero(cosines.max(axis=1) >= cosine):
            survivor[start + at] = survivor[cosines[at].argmax()]
            yield ids[start + at], ids[survivor[start + at]], min(float(cosines[at].max()), 1)
