from curation_platform.assets.budget import budget
from curation_platform.assets.final_mix import final_mix
from curation_platform.assets.stage_asset import Check, stage_asset
from curation_platform.engine.tracking import EVALUATIONS
from curation_platform.stages import evaluation as stage
from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store
from curation_platform.store.tables import EVALUATION_DIFFERENCES, EVALUATION_SUMMARY, TOKEN_MULTIPLIERS


def mix_beats_random(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """On the test text, the mix is better than a random sample of clean documents, with an interval clear of 0."""
    if not manifest.tables:
        return True, manifest.summary
    (rows,) = map(store.read, manifest.shards(EVALUATION_DIFFERENCES.name))
    found = rows.filter(scope="all", name="target", arm="selected", baseline="random_clean")
    return "better" in found["verdict"], manifest.summary


evaluation = stage_asset(
    stage.evaluation,
    "prove",
    {"pytorch", "mlflow"},
    needs=[budget],
    needs_every_snapshot_of=[final_mix],
    checks=[Check(mix_beats_random)],
    previews=[EVALUATION_SUMMARY.name, TOKEN_MULTIPLIERS.name],
    experiment=EVALUATIONS,
    heavy=True,
)
