from curation_platform.assets.final_mix import final_mix
from curation_platform.assets.stage_asset import Check, stage_asset
from curation_platform.stages import training_corpus as stage
from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store


def every_repeat_is_written(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """The shards have as many documents as the mix has repeats."""
    written = sum(shard.rows for shard in manifest.shards("token_map"))
    return written == manifest.rows_out, f"the shards hold {written:,} of {manifest.rows_out:,} documents"


training_corpus = stage_asset(
    stage.training_corpus,
    "select",
    {"huggingface"},
    needs=[final_mix],
    checks=[Check(every_repeat_is_written, blocking=True)],
    previews=["training_corpus"],
)
