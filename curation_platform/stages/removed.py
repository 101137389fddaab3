"""Which documents a removal covers: those at its address, those that it has covered before, and their duplicates."""

from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl
from duckdb import DuckDBPyConnection

from curation_platform.errors import CurationError
from curation_platform.home import Removal
from curation_platform.stages.text_duplicates import SIGNATURES
from curation_platform.store.manifest import Manifest, shards_in
from curation_platform.store.sql import scratch
from curation_platform.store.store import Store
from curation_platform.store.tables import DEDUP_CLUSTERS, DOCUMENTS, ERASED, TEXT_DUPLICATES, Table
from curation_platform.text.hosts import named_host, page_of

# Hashes of the normalised text, and of the text as it is, find a copy when the document itself has gone.
REMOVED = Table("_removed", dict.fromkeys(("doc_id", "exact", "md5"), pl.String))


def removal_entry(given: str) -> str:
    """A bare name is a domain, with its subdomains. Anything else is one page, and has a slash."""
    entry = page_of(given) if "/" in given or "?" in given else named_host(given.removeprefix("*."))
    # A URL parser reads an email address as its whole domain.
    if entry is None or "." not in entry.partition("/")[0] or ("/" not in entry and set(given) & set("@#\\")):
        raise CurationError(f"{given} is neither a domain nor a URL")
    return entry


def at_address(db: DuckDBPyConnection, entries: Collection[str]) -> list[str]:
    """The `doc_id`s in the view `documents`."""
    domains, hosts = [one for one in entries if "/" not in one], [one.partition("/")[0] for one in entries]
    query = """select doc_id, url,
                      list_bool_or([ends_with('.' || host, '.' || name) for name in $domains::text[]]) as whole
               from documents where whole or list_contains($hosts::text[], host)"""
    rows = db.execute(query, {"domains": domains, "hosts": hosts}).fetchall()
    return [doc_id for doc_id, url, whole in rows if whole or page_of(url) in entries]


def removed_documents(store: Store, spill: Path, results: list[Manifest], removals: Sequence[Removal]) -> pl.DataFrame:
    """The rows of `REMOVED` for the documents of these results."""
    tables = {"documents": DOCUMENTS, "copies": TEXT_DUPLICATES, "clusters": DEDUP_CLUSTERS, "signatures": SIGNATURES}
    views = {name: shards_in(results, table.name) for name, table in tables.items()}
    if not (removals and views["documents"]):
        return REMOVED.empty()
    with scratch(store, spill, 2, {name: shards for name, shards in views.items() if shards}) as db:
        for name in (name for name in tables if not views[name]):
            db.register(name, tables[name].empty())
        named = _hashed(db, at_address(db, {one.entry for one in removals}))
        db.register("known", pl.concat([named, *(store.read(one.found) for one in removals)]).unique())
        found: pl.DataFrame = db.sql("""
            with seeds as (
                select doc_id from known union select doc_id from signatures semi join known using (exact)),
            families as (
                select copies.doc_id, coalesce(clusters.cluster_id, copies.cluster_id) as family
                from copies left join clusters on clusters.doc_id = copies.cluster_id),
            found as (
                select doc_id from seeds semi join documents using (doc_id) union
                select doc_id from families semi join (from families semi join seeds using (doc_id)) using (family))
            select doc_id, any_value(coalesce(known.exact, signatures.exact)) as exact, any_value(md5) as md5
            from found left join signatures using (doc_id) left join known using (doc_id)
            group by doc_id order by doc_id""").pl()
    return found


def _hashed(db: DuckDBPyConnection, ids: list[str]) -> pl.DataFrame:
    """From the text, since a document that failed cleaning has no signature."""
    db.register("named", pl.DataFrame({"doc_id": ids}, {"doc_id": pl.String}))
    query = """select doc_id, md5(text) as md5, text, signed from documents join (
                   select doc_id, doc_id in (select doc_id from signatures) as signed from named) using (doc_id)"""
    parts = []
    for rows in map(pl.DataFrame, db.sql(query).to_arrow_reader(1024)):
        known, unsigned = (rows.filter(pl.col("text") != ERASED, signed=signed) for signed in (True, False))
        parts += [rows.select("doc_id"), known.select("doc_id", "md5")]
        if len(unsigned):
            from curation_platform.dedup.minhash import signatures

            parts.append(unsigned.select("doc_id", "md5", exact=signatures(unsigned["text"])["exact"]))
    return pl.concat([REMOVED.empty(), *parts], how="diagonal")
