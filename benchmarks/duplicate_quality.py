"""Score a home's duplicates against known groups, and list what has to be read.

python benchmarks/duplicate_quality.py HOME

A labelled document has `group` in its metadata; a translated one also has `language`, and its original is English.
"""

import sys

import duckdb

LABELS = """
    create temp view labelled as
    select doc_id, metadata ->> 'group' as "group", metadata ->> 'language' as translated, text,
           coalesce(d.cluster_id, t.cluster_id) as survivor, t.doc_id is not null as is_clean
    from documents left join text_duplicates t using (doc_id) left join dedup_clusters d on d.doc_id = t.cluster_id"""
FIGURES = {
    "translations linked to their original": """
        select count(p.doc_id), count(*) from labelled a
        join labelled b on a.group = b.group and a.translated != 'en' and b.translated = 'en'
        left join translation_pairs p
          on list_sort([p.doc_id, p.translation_of]) = list_sort([a.survivor, b.survivor])""",
    "translations that pass cleaning with their original": """
        select count_if(a.is_clean and b.is_clean), count(*) from labelled a
        join labelled b on a.group = b.group and a.translated != 'en' and b.translated = 'en'""",
    "links within a group": """
        select count_if(a.group = b.group), count(*)
        from translation_pairs p join labelled a using (doc_id) join labelled b on b.doc_id = translation_of""",
    "rewrites removed": """
        select count_if(joined), count(*) from (
            select count(distinct survivor) < count(survivor) as joined from labelled
            where "group" is not null and translated is null group by "group")""",
    "semantic removals within a group": """
        select count_if(a.group = b.group), count(*)
        from dedup_clusters join labelled a using (doc_id) join labelled b on b.doc_id = duplicate_of""",
    "texts kept twice": """
        select count(*) - count(distinct text), count(*) from labelled where survivor = doc_id""",
}
UNLABELLED = """
    select kind, round(similarity, 2), a.text[:100], b.text[:100]
    from (select doc_id, duplicate_of as other, similarity, method as kind from dedup_clusters
          union all select doc_id, translation_of, similarity, 'link' from translation_pairs)
    join labelled a using (doc_id) join labelled b on b.doc_id = other
    where coalesce(a.group != b.group, true) order by all"""

if __name__ == "__main__":
    with duckdb.connect(f"{sys.argv[1]}/catalogue.duckdb", read_only=True) as db:
        db.execute(LABELS)
        for row in db.sql(UNLABELLED).fetchall():
            print(row)
        for name, query in FIGURES.items():
            ((found, total),) = db.sql(query).fetchall()
            print(f"{name}: {found or 0} of {total} ({(found or 0) / max(total, 1):.1%})")
