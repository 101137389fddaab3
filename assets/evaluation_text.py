from curation_platform.assets.stage_asset import stage_asset
from curation_platform.stages import evaluation_text as stage

evaluation_text = stage_asset(stage.evaluation_text, "ingest", {"parquet"})
