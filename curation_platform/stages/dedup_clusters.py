from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import polars as pl
from duckdb import DuckDBPyConnection

from curation_platform.dedup import translations
from curation_platform.dedup.settings import STORED_COSINE, DedupSettings
from curation_platform.engine.stage import Plan, Planned, Step, stage
from curation_platform.errors import CurationError
from curation_platform.stages.duplicates import PAIRS, Reached, write_verdicts
from curation_platform.stages.embedder import Space
from curation_platform.stages.embeddings import embeddings
from curation_platform.stages.neighbours import NEIGHBOURS, Floors, find_neighbours
from curation_platform.stages.quality_signals import quality_signals
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.stages.text_duplicates import earlier_shards, text_duplicates
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.sql import parquet_scan, write_by_shard
from curation_platform.store.tables import DEDUP_CLUSTERS, DOCUMENTS, TRANSLATION_PAIRS, Table

# Exact and MinHash copies whose own survivor was removed here or earlier, with the survivor that is left.
REDIRECTS = Table("_redirects", {"doc_id": pl.String, "duplicate_of": pl.String})
# Set on news, its rewrites and translations, and a web crawl, with the default model.
_CALIBRATED = {"cosine": 0.95, "rewrite_cosine": 0.8, "translation_cosine": 0.75}


class Snapshot(NamedTuple):
    raw: Manifest
    quality: Manifest
    vectors: Manifest
    verdicts: Manifest  # This stage's for an earlier snapshot, and text_duplicates' for the one under test.


@dataclass(frozen=True)
class Rules:
    rule: str
    cosine: float
    rewrite_cosine: float
    translation_cosine: float
    translations: str
    allowance: float
    recall: float
    seed: int

    @classmethod
    def of(cls, settings: DedupSettings, space: Space, seed: int) -> Rules:
        cosines = {name: space.cosine(getattr(settings, name), value) for name, value in _CALIBRATED.items()}
        if settings.cosine is not None and settings.rewrite_cosine is None and settings.cosine > _CALIBRATED["cosine"]:
            cosines["rewrite_cosine"] = settings.cosine  # Whoever asks for more care gets it for rewrites too.
        chosen: dict[str, Any] = settings.model_dump(exclude={"scope", "jaccard"}) | cosines
        return cls(**chosen, seed=seed)

    @property
    def opening_cosine(self) -> float:
        """What the openings of a pair must reach for it to be looked at."""
        return min(self.cosine, (self.cosine + self.rewrite_cosine) / 2) if self.rule == "windows" else self.cosine


@stage(version=4)
def dedup_clusters(plan: Plan) -> Planned:
    """Semantic duplicates and translations: FAISS finds close openings, and then the whole texts must agree."""
    space = Space.of(plan.input(embeddings))
    earlier = plan.earlier(embeddings) if space and plan.settings.dedup.scope == "earlier" else {}
    snapshots = [
        Snapshot(
            plan.input(raw_documents, name), plan.input(quality_signals, name), plan.input(embeddings, name), verdicts
        )
        for name, verdicts in reversed({**earlier, str(plan.snapshot): plan.input(text_duplicates)}.items())
    ]
    for snapshot in snapshots:
        if Space.of(snapshot.vectors) != space:
            raise CurationError(f"{snapshot.raw.snapshot} has other embeddings than {plan.snapshot}; materialise both")
    rules = Rules.of(plan.settings.dedup, space, plan.settings.seed) if space else None
    return partial(_build, by_age=snapshots, space=space, rules=rules)


def _build(step: Step, *, by_age: list[Snapshot], space: Space | None, rules: Rules | None) -> Output:
    own, found = by_age[0], Output()
    with step.sql(copies=own.verdicts.shards()) as db:
        db.execute("create temp table removed (doc_id text, cluster_id text, method text, similarity double)")
        if space and rules and own.vectors.rows_out:
            found = _remove(step, db, by_age, space, rules)
        output = write_verdicts(
            step, db, DEDUP_CLUSTERS, "from copies where duplicate_of is null", own.verdicts.shards()
        )
        output.tables |= found.tables | {REDIRECTS.name: _redirects(step, db, by_age)}
    output.summary += found.summary
    output.facts |= found.facts
    return output


def _remove(step: Step, db: DuckDBPyConnection, by_age: list[Snapshot], space: Space, rules: Rules) -> Output:
    """Fill `removed`."""
    from curation_platform.stages import semantic_rules

    own, earlier = by_age[0], [old.verdicts for old in by_age[1:]]
    # Even a pair that shares its figures must be this close. Static models keep languages farther apart.
    foreign = min(rules.translation_cosine, 0.4 if space.embedder.is_static else space.cosine(None, 0.6))
    floors = Floors(min(rules.opening_cosine, STORED_COSINE), foreign)
    search = find_neighbours(step, own.vectors, own.quality, earlier, space, floors, rules.recall)
    close = f"""
        from {parquet_scan(step.store, search.tables[NEIGHBOURS.name])}
        where cosine >= if(is_foreign, {foreign}, {rules.opening_cosine})
          and ({rules.translations != "ignore"} or not is_foreign)"""
    hits = db.sql(f"select distinct age, other_place as place from ({close}) where age > 0").pl()
    reached = Reached(step, db, len(own.vectors.shards()), hits)
    reached.view("documents", [one.raw.shards(DOCUMENTS.name) for one in by_age])
    reached.view("quality", [one.quality.shards() for one in by_age])
    reached.view("vectors", [one.vectors.shards() for one in by_age])
    reached.view("verdicts", [one.verdicts.shards() for one in by_age])
    semantic_rules.rank_candidates(db, close)
    if rules.rule == "windows":
        documents = [one.raw.shards(DOCUMENTS.name) for one in by_age]
        pairs = semantic_rules.by_windows(
            step, db, documents, space, rules.opening_cosine, rules.cosine, rules.rewrite_cosine
        )
    else:
        pairs = semantic_rules.by_semdedup(step, db, own.vectors, space, rules.cosine, rules.seed)
    _record(db, pairs, "semantic")
    restored = round(rules.allowance * len(pairs))
    db.execute(
        """update removed set method = null
           where doc_id in (select doc_id from removed order by md5($seed || doc_id) limit $count)""",
        {"seed": f"allowance {rules.seed}/", "count": restored},
    )
    output = Output(tables=search.tables, summary=f", and {restored:,} allowed" * bool(restored))
    output.facts = {"cosine": rules.cosine, "rewrite_cosine": rules.rewrite_cosine, "allowed": restored}
    output.facts["index"] = "exact" if search.recall is None else {"recall": search.recall, "wanted": rules.recall}
    if rules.translations != "ignore":
        output.tables[TRANSLATION_PAIRS.name] = shards = _link_translations(step, db, own.vectors, rules)
        output.facts["translation_pairs"] = links = sum(shard.rows for shard in shards)
        output.summary += f"; {links:,} translation pairs" * bool(links)
    return output


def _record(db: DuckDBPyConnection, pairs: pl.DataFrame, method: str) -> None:
    """A document whose survivor is removed in its turn follows it."""
    db.register("found", pairs)
    db.execute("insert into removed select doc_id, better, $method, similarity from found", {"method": method})
    db.execute("""
        update removed set cluster_id = next.cluster_id from removed next
        where next.doc_id = removed.cluster_id and next.method is not null""")


def _link_translations(step: Step, db: DuckDBPyConnection, vectors: Manifest, rules: Rules) -> list[Shard]:
    translations.find_translations(db, rules.translation_cosine)
    if rules.translations == "remove":
        query = """select doc_id, translation_of, similarity from translations anti join removed using (doc_id)
                   order by turn, similarity desc, translation_of"""
        pairs = translations.keep_one_language(db.sql(query).fetchall())
        _record(db, pl.DataFrame(pairs, PAIRS, orient="row"), "translation")
    query = "from translations join (select doc_id, snapshot, shard, row from vectors) using (doc_id)"
    return write_by_shard(step.store, db, query, TRANSLATION_PAIRS, vectors.shards(), then="translation_of")


def _redirects(step: Step, db: DuckDBPyConnection, by_age: list[Snapshot]) -> list[Shard]:
    copies = by_age[0].verdicts
    gone = "select doc_id, cluster_id from removed where method is not null"
    if held := earlier_shards(step.store, copies, [old.verdicts for old in by_age[1:]]):
        gone += f" union all select doc_id, cluster_id from {parquet_scan(step.store, held)} where method is not null"
    query = f"""select copies.doc_id, gone.cluster_id as duplicate_of, shard, row
                from copies join ({gone}) gone on gone.doc_id = copies.duplicate_of"""
    return write_by_shard(step.store, db, query, REDIRECTS, copies.shards())
