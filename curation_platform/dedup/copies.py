"""The joins that find exact copies and MinHash candidates among signatures. They run in DuckDB, which spills.

They read `pages (doc_id, age, site, page, words, lines)`, and `colliding (doc_id, age, words, exact, bands)`, which are
those that share a band or their hash with another. Age 0 is the snapshot under test. Only its documents are removed.
"""

from duckdb import DuckDBPyConnection

from curation_platform.dedup.components import SURVIVOR_ORDER, find_components

_TEMPLATE_PAGES = 3  # A line on this many pages of a host is part of its template.
_LINE_KEY = "xor(unnest(lines), md5_number_lower(site))"

ADDRESSES = "select doc_id, coalesce(host, '') as site, coalesce(url, doc_id) as page, text from documents"
SUSPECT_LINES = f"select rank, unnest(lines) as line, {_LINE_KEY} as key from pages join suspects using (doc_id)"


def find_suspects(db: DuckDBPyConnection) -> None:
    """Create `suspects`, the documents that share a bucket, and `template_keys (key)`, of hosts' frequent lines."""
    db.execute(f"""
        create temp table ranked as
        select doc_id, age, words, rank, first(doc_id) over (partition by exact order by rank) as original
        from (select doc_id, age, words, exact, row_number() over (order by {SURVIVOR_ORDER}) as rank from colliding);

        create temp table members as
        with every_band as not materialized (
            select rank, ranked.age, unnest(bands) as bucket
            from colliding join ranked using (doc_id) where doc_id = original)
        select rank, bucket, head from every_band join (
            select bucket, min(rank) as head from every_band group by bucket having count(*) > 1 and min(age) = 0
        ) using (bucket);

        create temp table template_keys as
        with one_a_page as (
            select first(doc_id order by {SURVIVOR_ORDER}) as doc_id
            from pages anti join (from ranked where doc_id != original) using (doc_id) group by site, page
            qualify count(*) over (partition by site) >= {_TEMPLATE_PAGES})
        select key from (select {_LINE_KEY} as key from pages semi join one_a_page using (doc_id))
        group by key having count(*) >= {_TEMPLATE_PAGES}""")
    find_components(db, "select distinct head, rank from members")
    db.execute("""
        create temp table suspects as
        select doc_id, age, words, rank, component, crowd, buckets
        from (select rank, list(bucket order by bucket) as buckets from members group by rank)
        join components using (rank) join ranked using (rank)""")


# What `near_copies` reads.
SUSPECT_TEXTS = f"""
    select component, rank, doc_id, age, crowd, buckets, site, page, template, text
    from ({ADDRESSES}) join suspects using (doc_id) left join (
        select rank, list(line order by line) as template
        from ({SUSPECT_LINES}) semi join template_keys using (key) group by rank
    ) using (rank)"""

# From `near (doc_id, better, similarity)`. A copy of a removed document follows it to its survivor.
REMOVED = """
    select ranked.doc_id, coalesce(better, original) as cluster_id,
           if(better is null, 'exact', 'minhash') as method, coalesce(similarity, 1) as similarity
    from ranked left join near on near.doc_id = original
    where age = 0 and (ranked.doc_id != original or better is not null)"""
