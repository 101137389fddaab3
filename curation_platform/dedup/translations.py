"""Translation pairs: documents in two languages that are each other's nearest there."""

from collections.abc import Iterable

from duckdb import DuckDBPyConnection

_SHORTLIST = 3


def find_translations(db: DuckDBPyConnection, cosine: float) -> None:
    """Create `translations (doc_id, translation_of, similarity, turn)`, among the documents that are not `removed`.

    Reads `edges`, `candidates` and `documents`. A pair needs `cosine`: less if it shares its figures, and more if
    they differ. Nothing shows which side is the original, so
    `translation_of` is the older one, and then the one in the commoner language.
    """
    query = rf"""
        create temp table translations as
        with kept as (
            select rank, doc_id, language,
                   row_number() over (order by age desc, speakers desc nulls last, language, rank) as turn
            from candidates anti join (from removed where method is not null) using (doc_id)
            left join (select language, count(*) as speakers from candidates where age = 0 group by all)
            using (language)
            where language != 'code'),
        foreign_edges as (
            select a.doc_id as one, b.doc_id as other, a.language as one_language, b.language as other_language,
                   a.turn, b.turn as other_turn, cosine
            from edges join kept a on a.rank = edges.one join kept b on b.rank = edges.other
            where a.language != b.language),
        -- Each pair in both directions, so that all of a document's candidates in a language compete.
        shortlist as (
            select one, other, one_language, other_language, turn, other_turn, max(cosine) as cosine
            from (from foreign_edges union all
                  select other, one, other_language, one_language, other_turn, turn, cosine from foreign_edges)
            group by one, other, one_language, other_language, turn, other_turn
            qualify {_best_both_ways(_SHORTLIST, "max(cosine)")}),
        traits as materialized (
            select doc_id, strlen(text) as bytes, length(text) as characters,
                   list_distinct(regexp_extract_all(text[:20000], '[1-9][0-9]*')) as figures
            from documents semi join (select unnest([one, other]) as doc_id from shortlist) using (doc_id)),
        plausible as (
            select shortlist.*, len(list_intersect(a.figures, b.figures)) as shared,
                   greatest(len(a.figures), len(b.figures)) as most
            from shortlist join traits a on a.doc_id = one join traits b on b.doc_id = other
            -- Across scripts, a translation keeps roughly either its bytes or its characters.
            where (a.bytes / b.bytes between 0.55 and 1.8 or a.characters / b.characters between 0.55 and 1.8)
              and case when shared >= 3 and 2 * shared >= len(a.figures) + len(b.figures) - shared then true
                       when most >= 5 and 3 * shared < most then 1 - cosine <= 0.6 * (1 - $cosine)
                       else cosine >= $cosine end)
        select one as doc_id, other as translation_of, least(cosine, 1) as similarity, turn
        from plausible qualify {_best_both_ways(1, "cosine")} and turn > other_turn"""
    db.execute(query, {"cosine": cosine})


def _best_both_ways(count: int, cosine: str) -> str:
    return f"""row_number() over (partition by one, other_language order by {cosine} desc, other) <= {count}
           and row_number() over (partition by other, one_language order by {cosine} desc, one) <= {count}"""


def keep_one_language(pairs: Iterable[tuple[str, str, float]]) -> list[tuple[str, str, float]]:
    """From (document, translation_of, similarity) in order of `turn`, the documents whose other side stays."""
    removed: dict[str, tuple[str, str, float]] = {}
    for document, other, similarity in pairs:
        if document not in removed and other not in removed:
            removed[document] = (document, other, similarity)
    return list(removed.values())
