from functools import partial
from typing import Any, NamedTuple

import polars as pl
from duckdb import DuckDBPyConnection

from curation_platform.dedup.k_eff import KEff
from curation_platform.dedup.vectors import cut, vectors_of
from curation_platform.engine.stage import Plan, Planned, Step, skipped, stage
from curation_platform.engine.worker import Worker
from curation_platform.errors import CurationError
from curation_platform.stages.dedup_clusters import dedup_clusters
from curation_platform.stages.embedder import Space
from curation_platform.stages.embeddings import embeddings
from curation_platform.stages.rarity import score_rarity
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.stages.text_duplicates import earlier_shards, text_duplicates
from curation_platform.stages.token_counts import token_counts
from curation_platform.stages.topics import CENTRES, topics
from curation_platform.store.manifest import Manifest, Output, Shard, Signal
from curation_platform.store.tables import DIVERSITY_LADDER, DIVERSITY_SCORES, DOCUMENTS, SEMANTIC_DIVERSITY, Table

# A copy is drawn with its survivor's vector. Its `family` is the document that is left of it after both stages.
_DRAWS = Table("_draws", {"doc_id": pl.String, "family": pl.String, "is_drawn": pl.Boolean, "is_left": pl.Boolean})
CLOSE_COSINE = 0.92


class Source(NamedTuple):
    name: str | None  # None is the whole snapshot.
    documents: int
    tokens: int
    seen_before: float


@stage(version=2)
def semantic_diversity(plan: Plan) -> Planned:
    """How varied the snapshot and each source are, how much more is worth collecting, and each document's rarity."""
    vectors, clusters, fitted = (plan.input(upstream) for upstream in (embeddings, dedup_clusters, topics))
    if "diversity" in plan.settings.skip:
        return partial(skipped, why="--skip diversity")
    if (space := Space.of(vectors)) is None or not vectors.tables:
        return partial(skipped, why="--skip embeddings")
    if not clusters.rows_in and not plan.input(text_duplicates).rows_in:
        return partial(skipped, why="no documents are left")
    if not fitted.tables or Space.of(fitted) != space:
        raise CurationError("topics is out of date; materialise it before semantic_diversity")
    earlier = [name for asset, name, _ in clusters.inputs if asset == dedup_clusters.name]
    return partial(
        _build,
        raw=plan.input(raw_documents),
        tokens=plan.input(token_counts),
        copies=plan.input(text_duplicates),
        vectors_by_age=[vectors, *(plan.input(embeddings, name) for name in earlier)],
        clusters_by_age=[clusters, *(plan.input(dedup_clusters, name) for name in earlier)],
        fitted=fitted,
        width=space.width,
        cosine=space.cosine(plan.settings.diversity.cosine, CLOSE_COSINE),
        most=plan.settings.diversity.documents,
        seed=plan.settings.seed,
    )


def _build(
    step: Step,
    *,
    raw: Manifest,
    tokens: Manifest,
    copies: Manifest,
    vectors_by_age: list[Manifest],
    clusters_by_age: list[Manifest],
    fitted: Manifest,
    width: int,
    cosine: float,
    most: int,
    seed: int,
) -> Output:
    clusters, store = clusters_by_age[0], step.store
    views = {"sources": raw.shards(DOCUMENTS.name), "tokens": tokens.shards(), "copies": copies.shards()}
    with step.sql(**views, clusters=clusters.shards()) as db:
        scores = score_rarity(step, db, clusters_by_age, vectors_by_age[0], fitted.shards(CENTRES)[0], cosine)
        sources = _list_sources(db, seed)
        samples = [store.write(_DRAWS, "", _draw(db, source, most)) for source in sources]
    embedded = vectors_by_age[0].shards() + earlier_shards(store, copies, vectors_by_age[1:])
    measure = partial(_measure, embedded=embedded, width=width, cosine=cosine)
    distinct = list(dict.fromkeys(samples))  # A lone source is the whole snapshot, and is measured once.
    results = step.map("measuring", [partial(measure, draws=sample) for sample in distinct])
    measured = [results[distinct.index(sample)] for sample in samples]
    rows = [
        _describe(source, found) | {"snapshot": step.snapshot} for source, found in zip(sources, measured, strict=True)
    ]
    rungs = [row | rung for row, found in zip(rows, measured, strict=True) for rung in found["rungs"]]
    tables = {
        table.name: [store.write(table, "", pl.DataFrame(found, table.columns))]
        for table, found in ((SEMANTIC_DIVERSITY, rows), (DIVERSITY_LADDER, rungs))
    }
    return Output(
        tables={DIVERSITY_SCORES.name: scores, **tables},
        rows_in=clusters.rows_out,
        rows_out=clusters.rows_out,
        summary=str(rows[0]["verdict"]),
        facts={"sources": {row["source"]: row["verdict"] for row in rows[1:]}, "cosine": cosine},
        signals=[Signal("rarity", DIVERSITY_SCORES.name, "rarity_percent")],
    )


def _list_sources(db: DuckDBPyConnection, seed: int) -> list[Source]:
    """Create `stream`, the clean documents before any duplicate was removed. The whole snapshot comes first."""
    db.execute(
        """create temp table stream as
           select source, tokens, copies.cluster_id as doc_id,
                  coalesce(clusters.cluster_id, copies.cluster_id) as family,
                  copies.duplicate_of is null and clusters.duplicate_of is null as is_left,
                  md5_number_lower($seed || copies.doc_id) as turn
           from copies join sources using (doc_id) join tokens using (doc_id)
           left join clusters on clusters.doc_id = copies.cluster_id""",
        {"seed": f"diversity {seed}/"},
    )
    query = """
        select source, count(*), sum(tokens), avg((own.doc_id is null)::int)
        from stream left join (select doc_id from clusters) own on own.doc_id = family
        group by rollup (source) order by source nulls first"""
    return [Source(*row) for row in db.sql(query).fetchall()]


def _draw(db: DuckDBPyConnection, source: Source, most: int) -> pl.DataFrame:
    query = """
        select doc_id, family, row_number() over (order by turn) <= $most as is_drawn,
               is_left and row_number() over (partition by is_left order by turn) <= $most as is_left
        from (from (from stream where source = coalesce($source, source) order by turn limit $most)
              union from (from stream where source = coalesce($source, source) and is_left order by turn limit $most))
        order by turn"""
    return pl.DataFrame(db.sql(query, params={"source": source.name, "most": most}).pl())


def _measure(worker: Worker, *, draws: Shard, embedded: list[Shard], width: int, cosine: float) -> dict[str, Any]:
    from curation_platform.dedup.diversity import effective_pool, ladder

    rows = worker.store.read(draws)
    found = pl.concat(
        worker.store.read(shard).filter("legible").join(rows, on="doc_id", how="semi") for shard in embedded
    )
    rows = rows.join(found, on="doc_id", maintain_order="left")
    vectors = cut(vectors_of(rows["embedding"], width), width)
    drawn, left = (rows[column].to_numpy() for column in ("is_drawn", "is_left"))
    families = rows["family"].rank("dense").cast(pl.Int64).to_numpy()[drawn]
    pool = effective_pool(vectors[drawn], cosine, families) if len(families) > 1 else KEff(None, None, None)
    fit = ladder(vectors[left])
    rungs = zip(fit.sizes, fit.gaps, fit.predicted, strict=True) if fit else ()
    return {
        **dict(zip(("k_eff", "k_eff_low", "k_eff_high"), pool, strict=True)),
        "slope": fit and fit.slope,
        "departure": fit and fit.departure,
        "rungs": [{"documents": size, "gap": gap, "predicted_gap": predicted} for size, gap, predicted in rungs],
    }


def _describe(source: Source, found: dict[str, Any]) -> dict[str, Any]:
    from curation_platform.dedup.diversity import draws_worth_making

    row = found | {"source": source.name, "documents": source.documents, "seen_before": source.seen_before}
    estimate, low, high = found["k_eff"], found["k_eff_low"], found["k_eff_high"]
    if not (pool := estimate or low or high) or (low == 1 and not estimate):
        return row | {"verdict": "too few documents to tell"}
    worth = draws_worth_making(pool, source.documents, source.seen_before) * source.tokens / source.documents
    bound = "about" if estimate else "at least" if low else "at most"
    size = f"K_eff is {bound} {pool:,.0f}" + (f" ({low:,.0f} to {high:,.0f})" if estimate else "")
    if worth:
        advice = f"{bound} {float(f'{worth:.2g}'):,.0f} more tokens are worth collecting"
    elif bound == "at least" and source.seen_before < 0.5:
        advice = "too few documents to tell how much more is worth collecting"
    else:
        advice = "over half of any more would be repeats"
    return row | {"tokens_worth_collecting": worth, "verdict": f"{size}; {advice}"}
