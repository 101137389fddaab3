"""Masked example documents for the report: per loss band, signal extreme, decision reason and large cluster."""

from typing import Any, NamedTuple

import polars as pl
from duckdb import DuckDBPyConnection

from curation_platform.clean.masking import mask_column

_BANDS = {(0, 30): "formulaic", (30, 70): "standard", (70, 95): "dense", (95, 100): "anomalous"}
_GROUP_SIZE, _MAX_CLUSTERS = 3, 10
_MAX_TEXT_LENGTH, _MAX_URL_LENGTH = 320, 200
_READ_LENGTH = 8192


class Group(NamedTuple):
    title: str
    size: int | None
    documents: list[dict[str, Any]]  # `doc_id`, `url` and `text`.


def select_examples(
    db: DuckDBPyConnection, scores: pl.DataFrame, signals: list[str], removed: pl.Series
) -> dict[str, list[Group]]:
    """Return each section's groups. `scores` samples `ensemble_scores`. Ids are hashes, so the lowest are random."""
    db.register("removed", removed.to_frame("doc_id"))
    scores = scores.filter(~pl.col("doc_id").is_in(removed.implode())).sort("doc_id")
    sections: dict[str, list[tuple[str, int | None, list[str]]]] = {"bands": [], "ends": []}
    for (low, high), name in _BANDS.items() if "loss" in signals else ():
        band = scores.filter(pl.col("loss").is_between(low or -1, high, "right"))
        sections["bands"].append((f"Loss {low}–{high}: {name}", None, band["doc_id"].head(_GROUP_SIZE).to_list()))
    for name in (name for name in signals if name != "loss"):
        ranked = scores.drop_nulls(name).sort(name, "doc_id")["doc_id"]
        tenth = max(1, len(ranked) // 10)
        for end, ids in (("top", ranked.tail(tenth)), ("bottom", ranked.head(tenth))):
            sections["ends"].append((f"{name}, {end} tenth", None, ids.sort().head(_GROUP_SIZE).to_list()))
    sections["reasons"] = db.sql(f"""
        select reason, count(*), coalesce(min(doc_id, {_GROUP_SIZE}) filter (doc_id not in (from removed)), [])
        from decisions group by reason order by reason != 'selected', 2 desc, 1""").fetchall()
    sections["clusters"] = db.sql(f"""
        select string_agg(distinct replace(reason, '_duplicate', ''), ', ' order by replace(reason, '_duplicate', '')),
               1 + count(*), [duplicate_of]
        from decisions where duplicate_of is not null and duplicate_of not in (from removed)
        group by duplicate_of order by 2 desc, duplicate_of limit {_MAX_CLUSTERS}""").fetchall()
    doc_ids = [doc_id for groups in sections.values() for *_, ids in groups for doc_id in ids]
    excerpts = _read_excerpts(db, doc_ids)
    return {
        section: [Group(title, size, [excerpts[key] for key in ids if key in excerpts]) for title, size, ids in groups]
        for section, groups in sections.items()
    }


def _read_excerpts(db: DuckDBPyConnection, doc_ids: list[str]) -> dict[str, dict[str, Any]]:
    """Mask before truncating, because a truncated address can go undetected."""
    db.register("requested", pl.DataFrame({"doc_id": doc_ids}, {"doc_id": pl.String}))
    rows = db.sql(rf"""
        select doc_id, url,
               if(length(text) > {_READ_LENGTH}, regexp_replace(text[:{_READ_LENGTH}], '[!-~]+$', ''), text) as text
        from documents semi join requested using (doc_id)""").pl()
    texts = mask_column(rows["text"]).str.replace_all(r"\s+", " ").str.strip_chars().str.head(_MAX_TEXT_LENGTH)
    rows = rows.with_columns(texts, mask_column(rows["url"], strict=True).str.head(_MAX_URL_LENGTH))
    return {row["doc_id"]: row for row in rows.to_dicts()}
