from curation_platform.assets.stage_asset import stage_asset
from curation_platform.assets.text_duplicates import text_duplicates
from curation_platform.stages import calibration as stage

calibration = stage_asset(stage.calibration, "score", {"pytorch"}, needs=[text_duplicates], heavy=True)
