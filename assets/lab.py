import dagster as dg

from curation_platform.assets.budget import budget
from curation_platform.assets.jobs import LAB
from curation_platform.assets.stage_asset import stage_asset
from curation_platform.stages.lab.experiments import EXPERIMENTS

experiments = [
    stage_asset(stage, LAB, {"pytorch", "mlflow"}, needs=[budget], experiment=stage.name, heavy=True)
    for stage in EXPERIMENTS.values()
]
LAB_JOBS = {
    stage.name: dg.define_asset_job(f"{stage.name}_job", [stage.name], description=stage.description)
    for stage in EXPERIMENTS.values()
}
