from curation_platform.assets.dedup_clusters import dedup_clusters
from curation_platform.assets.stage_asset import stage_asset
from curation_platform.assets.token_counts import token_counts
from curation_platform.assets.topics import topics
from curation_platform.stages import semantic_diversity as stage
from curation_platform.store.tables import DIVERSITY_LADDER, SEMANTIC_DIVERSITY

semantic_diversity = stage_asset(
    stage.semantic_diversity,
    "diversity",
    {"faiss"},
    needs=[dedup_clusters, topics, token_counts],
    previews=[SEMANTIC_DIVERSITY.name, DIVERSITY_LADDER.name],
)
