from curation_platform.assets.evaluation_text import evaluation_text
from curation_platform.assets.raw_documents import raw_documents
from curation_platform.assets.stage_asset import Check, stage_asset
from curation_platform.stages import contamination as stage
from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store


def every_item_is_searchable(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """Each evaluation item has enough words to be recognized in a document."""
    counts = manifest.facts.get("unsearchable_items", {})
    by_task = ", ".join(f"{count:,} of {task}" for task, count in counts.items())
    return not counts, f"evaluation items that are too short to search for, and can reach the mix: {by_task or 'none'}"


contamination = stage_asset(
    stage.contamination,
    "clean",
    {"numpy"},
    needs=[raw_documents, evaluation_text],
    checks=[Check(every_item_is_searchable)],
    histograms=["contaminated"],
)
