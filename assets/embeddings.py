from curation_platform.assets.stage_asset import stage_asset
from curation_platform.assets.text_duplicates import text_duplicates
from curation_platform.stages import embeddings as stage

embeddings = stage_asset(stage.embeddings, "clean", {"huggingface"}, needs=[text_duplicates], heavy=True)
