"""Influence summed by host and by topic, since a document's own score ignores how many others say the same."""

from curation_platform.engine.stage import Step
from curation_platform.store.manifest import Manifest, Shard
from curation_platform.store.tables import DIVERSITY_SCORES, DOCUMENTS, INFLUENCE_GROUPS


def sum_influence(step: Step, raw: Manifest, tokens: Manifest, influence: Manifest, diversity: Manifest) -> Shard:
    views = {"documents": raw.shards(DOCUMENTS.name), "counts": tokens.shards(), "scores": influence.shards()}
    members = "select doc_id, 'host' as grouped_by, host as name from documents where host is not null"
    if topics := diversity.shards(DIVERSITY_SCORES.name):
        views["topics"] = topics
        members += " union all select doc_id, 'topic', topic::text from topics"
    with step.sql(**views) as db:
        # Summed in order, so that the number of threads changes no digit.
        groups = db.sql(f"""
            select scores.snapshot, target, grouped_by, name, count(*) as documents, sum(tokens)::bigint as tokens,
                   sum(influence * tokens order by doc_id) as influence
            from scores join counts using (doc_id) join ({members}) using (doc_id)
            where influence is not null group by all order by all""").pl()
    return step.store.write(INFLUENCE_GROUPS, "", groups)
