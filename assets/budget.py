from curation_platform.assets.ensemble_scores import ensemble_scores
from curation_platform.assets.selection_policy import selection_policy
from curation_platform.assets.stage_asset import Check, stage_asset
from curation_platform.stages import budget as stage
from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store


def budget_is_filled(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """The mix has as many tokens as were asked for."""
    return manifest.facts["tokens"] >= manifest.facts["budget_tokens"], f"the mix has {manifest.summary}"


def quotas_are_met(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """Each quota is met to within 1% of the mix."""
    unmet = manifest.facts["unmet"]
    return not unmet, "; ".join(unmet) or "no quota is missed"


budget = stage_asset(
    stage.budget,
    "select",
    {"duckdb"},
    needs=[ensemble_scores, selection_policy],
    checks=[Check(budget_is_filled), Check(quotas_are_met)],
    previews=["mix_diversity"],
)
