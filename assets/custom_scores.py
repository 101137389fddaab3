from curation_platform.assets.calibration import calibration
from curation_platform.assets.dedup_clusters import dedup_clusters
from curation_platform.assets.stage_asset import stage_asset
from curation_platform.stages import custom_scores as stage

custom_scores = stage_asset(stage.custom_scores, "score", {"python"}, needs=[dedup_clusters, calibration])
