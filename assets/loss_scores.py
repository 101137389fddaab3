from curation_platform.assets.calibration import calibration
from curation_platform.assets.dedup_clusters import dedup_clusters
from curation_platform.assets.stage_asset import Check, stage_asset
from curation_platform.report.distribution import sample_column
from curation_platform.stages import loss_scores as stage
from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store

_DRIFT_PERCENTILES = 25


def calibration_still_fits(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """The snapshot's median loss is in the middle half of calibration's sample."""
    ranks = sample_column(store, manifest.shards(), "percentile")
    if len(ranks) < 100:
        return True, "too few scores to tell"
    median = ranks.sort()[len(ranks) // 2]
    fits = abs(median - 50) <= _DRIFT_PERCENTILES
    seen = f"the median loss of {manifest.snapshot} is at percentile {median:.0f} of calibration's sample"
    return fits, seen if fits else f"{seen}; if the corpus has changed for good, run `curate recalibrate`"


loss_scores = stage_asset(
    stage.loss_scores,
    "score",
    {"pytorch"},
    needs=[dedup_clusters, calibration],
    checks=[Check(calibration_still_fits)],
    histograms=["bits_per_byte"],
    previews=["model_agreement"],
    heavy=True,
)
