from curation_platform.assets.ensemble_scores import ensemble_scores
from curation_platform.assets.evaluation_text import evaluation_text
from curation_platform.assets.stage_asset import stage_asset
from curation_platform.engine.tracking import EXPERIMENT
from curation_platform.stages import proxy_runs as stage

proxy_runs = stage_asset(
    stage.proxy_runs,
    "select",
    {"pytorch", "mlflow"},
    needs=[ensemble_scores, evaluation_text],
    experiment=EXPERIMENT,
    heavy=True,
)
