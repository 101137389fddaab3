from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from curation_platform.engine.stage import Plan, Planned, Step, stage
from curation_platform.engine.worker import Measure, Worker
from curation_platform.errors import CurationError
from curation_platform.stages.band_join import INDEX, band_join
from curation_platform.stages.duplicates import Reached, settle_components, write_verdicts
from curation_platform.stages.quality_signals import quality_signals
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.store.key_index import look_up_query, write_key_index
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.store import Store
from curation_platform.store.tables import DOCUMENTS, TEXT_DUPLICATES, Table, document_table

SIGNATURES = document_table(
    "_signatures", words=pl.Int64, exact=pl.String, bands=pl.List(pl.UInt64), lines=pl.List(pl.UInt64)
)
# The shards of earlier snapshots that hold survivors of this one's duplicates.
_EARLIER = Table("_earlier_shards", {"snapshot": pl.String, "shard": pl.Int64})
_TEMPLATES = "_template_index"  # The hosts' frequent lines, for later snapshots to look theirs up in.


@stage(version=3)
def text_duplicates(plan: Plan) -> Planned:
    """Exact and verified MinHash duplicates, within the snapshot and against earlier ones."""
    earlier = plan.earlier(quality_signals) if plan.settings.dedup.scope == "earlier" else {}
    return partial(
        _build,
        raw=plan.input(raw_documents),
        quality=plan.input(quality_signals),
        earlier=[(plan.input(raw_documents, name), verdicts) for name, verdicts in earlier.items()],
        measure=Measure("signatures", 1, partial(_sign)),
        jaccard=plan.settings.dedup.jaccard,
    )


def _build(
    step: Step,
    *,
    raw: Manifest,
    quality: Manifest,
    earlier: list[tuple[Manifest, Manifest]],
    measure: Measure,
    jaccard: float,
) -> Output:
    from curation_platform.dedup import copies
    from curation_platform.dedup.near_copies import near_copies

    tasks = [
        partial(_sign_shard, documents=shard, quality=signals, measure=measure)
        for shard, signals in zip(raw.shards(DOCUMENTS.name), quality.shards(), strict=True)
    ]
    signatures = step.map("signing", tasks)
    old = [verdicts for _, verdicts in reversed(earlier)]
    with band_join(step, signatures) as bands, step.sql(own=signatures) as db:
        reached = Reached(step, db, len(signatures), bands.collisions([one.shards(INDEX) for one in old]))
        reached.view("signatures", [signatures, *(one.shards(SIGNATURES.name) for one in old)])
        reached.view("documents", [one.shards(DOCUMENTS.name) for one in (raw, *(raw for raw, _ in reversed(earlier)))])
        db.execute(f"""
            create temp view pages as
            select signatures.*, site, page
            from signatures join ({copies.ADDRESSES}) using (doc_id)
            where signatures.age = 0 or exists (from hits where age = signatures.age and place = signatures.place);
            create temp view colliding as from signatures semi join hits using (age, place)""")
        copies.find_suspects(db)
        templates = write_key_index(step.store, db, _TEMPLATES, "select key, 0 from template_keys")
        known = look_up_query(step.store, db, copies.SUSPECT_LINES, [one.shards(_TEMPLATES) for one in old], 1)
        db.from_arrow(known.select("key")).insert_into("template_keys")
        settle = partial(near_copies, jaccard=jaccard)
        db.register("near", settle_components(step, db, "verifying", copies.SUSPECT_TEXTS, settle))
        db.execute(f"create temp table removed as {copies.REMOVED}")
        output = write_verdicts(step, db, TEXT_DUPLICATES, "from own", signatures)
        gone = db.sql("select place from colliding semi join removed using (doc_id)").fetchnumpy()["place"]
        output.tables[INDEX] = bands.index(np.asarray(gone))
        originals = """
            select distinct snapshot, shard from signatures
            where age > 0 and doc_id in (select cluster_id from removed) order by all"""
        output.tables[_EARLIER.name] = [step.store.write(_EARLIER, "", db.sql(originals).pl())]
    output.tables |= {SIGNATURES.name: signatures, _TEMPLATES: templates}
    return output


def earlier_shards(store: Store, copies: Manifest, results: Sequence[Manifest]) -> list[Shard]:
    """Of another stage's results for earlier snapshots, the shards that hold survivors of these duplicates."""
    if not (listed := copies.shards(_EARLIER.name)):
        raise CurationError(f"text_duplicates for {copies.snapshot} is out of date; materialise it again")
    shards = {result.snapshot: result.shards() for result in results}
    return [shards[name][at] for name, at in store.read(listed[0]).rows() if shards.get(name)]


def _sign_shard(worker: Worker, *, documents: Shard, quality: Shard, measure: Measure) -> Shard:
    passed = worker.store.read(quality, "doc_id", "snapshot", "words", "passed").filter("passed")
    signed = worker.measure(measure, documents, passed["doc_id"])
    return worker.store.write(SIGNATURES, documents.id, passed.hstack(signed.drop("doc_id")))


def _sign(store: Store, documents: pl.DataFrame) -> pl.DataFrame:
    from curation_platform.dedup.minhash import signatures

    return signatures(documents["text"])
