from curation_platform.assets.raw_documents import raw_documents
from curation_platform.assets.stage_asset import stage_asset
from curation_platform.stages import token_counts as stage

token_counts = stage_asset(stage.token_counts, "ingest", {"huggingface"}, needs=[raw_documents], histograms=["tokens"])
