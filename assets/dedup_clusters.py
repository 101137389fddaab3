from curation_platform.assets.embeddings import embeddings
from curation_platform.assets.stage_asset import Check, stage_asset
from curation_platform.stages import dedup_clusters as stage
from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store


def index_recall(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """The index finds the share of close neighbours that dedup.recall asks for."""
    if not isinstance(index := manifest.facts.get("index"), dict):
        return True, "the search is exact"
    return index["recall"] >= index["wanted"], f"the index finds {index['recall']:.1%} of close neighbours"


dedup_clusters = stage_asset(
    stage.dedup_clusters,
    "clean",
    {"faiss"},
    needs_every_snapshot_of=[embeddings],
    checks=[Check(index_recall)],
    histograms=["similarity"],
    heavy=True,
)
