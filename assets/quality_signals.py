from curation_platform.assets.raw_documents import raw_documents
from curation_platform.assets.stage_asset import stage_asset
from curation_platform.stages import quality_signals as stage

quality_signals = stage_asset(stage.quality_signals, "clean", {"polars"}, needs=[raw_documents], histograms=["words"])
