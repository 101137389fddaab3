import polars as pl

from curation_platform.assets.classifier_scores import classifier_scores
from curation_platform.assets.contamination import contamination
from curation_platform.assets.custom_scores import custom_scores
from curation_platform.assets.host_centrality import host_centrality
from curation_platform.assets.influence_scores import influence_scores
from curation_platform.assets.loss_scores import loss_scores
from curation_platform.assets.semantic_diversity import semantic_diversity
from curation_platform.assets.stage_asset import Check, stage_asset
from curation_platform.assets.token_counts import token_counts
from curation_platform.ingest.discovery import sort_naturally
from curation_platform.report.distribution import distance, sample_column
from curation_platform.stages import ensemble_scores as stage
from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store

_MOST_MISSING = 0.05
# Null by design, for a host that the graph lacks or a script that the embedder does. Coverage has its own check.
_OPTIONAL = ("centrality", "benchmark_similarity", "rarity")
_MOST_DRIFT = 0.2


def documents_have_their_scores(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """No signal is missing for more than 5% of the documents. A missing score counts as the median."""
    names = [signal.name for signal in manifest.signals if signal.name not in _OPTIONAL]
    if not (names and manifest.rows_out):
        return True, "there is nothing to score"
    nulls = pl.concat(store.read(shard, *names).null_count() for shard in manifest.shards()).sum().row(0, named=True)
    worst = max(names, key=nulls.__getitem__)
    seen = f"{nulls[worst]:,} of {manifest.rows_out:,} documents in {manifest.snapshot} have no {worst}"
    return nulls[worst] <= _MOST_MISSING * manifest.rows_out, seen if nulls[worst] else "no score is missing"


def like_the_previous_snapshot(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """Length and each signal are distributed as before: within a Kolmogorov-Smirnov distance of 0.2, past chance."""
    order = sort_naturally(str(head.snapshot) for head in store.heads(manifest.asset))
    if not (at := order.index(str(manifest.snapshot))) or not (previous := store.head(manifest.asset, order[at - 1])):
        return True, "there is no earlier snapshot"
    # Percentiles of centrality are each snapshot's own.
    names = {one.name for one in manifest.signals if one in previous.signals} - {"centrality"}
    found = {
        name: distance(*(sample_column(store, one.shards(), name) for one in (previous, manifest)))
        for name in ("tokens", *sorted(names))
    }
    worst = max(found, key=found.__getitem__)
    seen = (
        f"{worst} has moved most from {previous.snapshot} to {manifest.snapshot}, by a distance of {found[worst]:.2f}"
    )
    return found[worst] <= _MOST_DRIFT, seen


ensemble_scores = stage_asset(
    stage.ensemble_scores,
    "score",
    {"polars"},
    needs=[
        loss_scores,
        influence_scores,
        classifier_scores,
        custom_scores,
        host_centrality,
        semantic_diversity,
        token_counts,
        contamination,
    ],
    checks=[Check(documents_have_their_scores), Check(like_the_previous_snapshot)],
    histograms=["tokens", "vote"],
)
