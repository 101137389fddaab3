from curation_platform.assets.embeddings import embeddings
from curation_platform.assets.stage_asset import stage_asset
from curation_platform.stages import topics as stage

topics = stage_asset(stage.topics, "diversity", {"faiss"}, needs=[embeddings], previews=["topics"])
