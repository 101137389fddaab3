from curation_platform.assets.evaluation_text import evaluation_text
from curation_platform.assets.loss_scores import loss_scores
from curation_platform.assets.stage_asset import Check, stage_asset
from curation_platform.stages import influence_scores as stage
from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store


def forward_passes_match_gradients(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """On a sample, influence by forward passes ranks text as exact gradients do."""
    if (agreement := manifest.facts.get("agreement_with_gradients")) is None:
        return True, manifest.summary
    return agreement >= 0.99, f"influence agrees with exact gradients at Spearman {agreement:.4f}"


def regressor_follows_the_scores(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """Where the scores are distilled, they rank held-out documents roughly as the exact ones do."""
    if not (correlations := manifest.facts.get("distilled_spearman")):
        return True, "no score is distilled"
    worst = min(correlations, key=correlations.get)
    return correlations[worst] >= 0.5, f"the regressor follows {worst} at Spearman {correlations[worst]:.2f}"


influence_scores = stage_asset(
    stage.influence_scores,
    "score",
    {"pytorch"},
    needs=[loss_scores, evaluation_text],
    checks=[Check(forward_passes_match_gradients), Check(regressor_follows_the_scores)],
    histograms=["influence", "color"],
    heavy=True,
)
