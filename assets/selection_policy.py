from curation_platform.assets.proxy_runs import proxy_runs
from curation_platform.assets.stage_asset import stage_asset
from curation_platform.stages import selection_policy as stage

selection_policy = stage_asset(
    stage.selection_policy, "select", {"mlflow"}, needs=[proxy_runs], previews=["policies", "signal_effects"]
)
