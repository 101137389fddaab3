from curation_platform.assets.calibration import calibration
from curation_platform.assets.dedup_clusters import dedup_clusters
from curation_platform.assets.evaluation_text import evaluation_text
from curation_platform.assets.stage_asset import stage_asset
from curation_platform.stages import classifier_scores as stage

classifier_scores = stage_asset(
    stage.classifier_scores,
    "score",
    {"scikitlearn"},
    needs=[dedup_clusters, calibration, evaluation_text],
    histograms=["quality", "dsir_per_gram", "benchmark_similarity", "coverage"],
    heavy=True,
)
