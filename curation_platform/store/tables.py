"""The declared schemas of the tables that users query."""

from typing import NamedTuple

import polars as pl
from polars import Boolean, Float64, Int64, String

from curation_platform.clean.signal_names import INTEGER_SIGNALS, SIGNALS

Column = pl.DataType | type[pl.DataType]
ERASED = "[removed]"  # What a purge leaves of a text.


class Table(NamedTuple):
    name: str
    columns: dict[str, Column]

    def conform(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.select(pl.col(name).cast(kind) for name, kind in self.columns.items())

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.columns)


def _table(name: str, /, **columns: Column) -> Table:
    return Table(name, columns)


def document_table(name: str, /, **columns: Column) -> Table:
    """A table that joins on `doc_id`, and keeps the documents' shards and order."""
    return _table(name, doc_id=String, snapshot=String, **columns)


def _duplicates(name: str) -> Table:
    return document_table(name, cluster_id=String, duplicate_of=String, method=String, similarity=Float64)


# Copies that spare the cut a join. SQL does not show them, since they would make users' own joins ambiguous.
HIDDEN_COLUMNS = {"ensemble_scores": ("host", "topic", "style_signals")}


def ensemble_table(signals: list[str]) -> Table:
    always = (
        "loss",
        "influence",
        "color",
        "quality",
        "dsir",
        "benchmark_similarity",
        "coverage",
        "centrality",
        "rarity",
    )
    percentiles = dict.fromkeys([*always, *signals], Float64)
    return document_table(
        "ensemble_scores",
        source=String,
        language=String,
        host=String,
        topic=Int64,
        tokens=Int64,
        contaminated=Boolean,
        vote=Float64,
        **percentiles,
        centrality_value=Float64,
        quality_value=Float64,
        style_signals=pl.List(pl.Float32),
    )


DOCUMENTS = document_table(
    "documents",
    source=String,
    kind=String,
    source_id=String,
    url=String,
    host=String,
    crawl=String,
    text=String,
    source_file=String,
    position=Int64,
    metadata=String,
)
REJECTS = _table(
    "rejects", snapshot=String, source=String, source_file=String, position=Int64, reason=String, detail=String
)
TOKEN_COUNTS = document_table("token_counts", tokens=Int64)
QUALITY_SIGNALS = document_table(
    "quality_signals",
    language=String,
    language_score=Float64,
    passed=Boolean,
    reason=String,
    **dict.fromkeys(SIGNALS, Float64) | dict.fromkeys(INTEGER_SIGNALS, Int64),
    predicted_language=String,
)
CONTAMINATION = document_table("contamination", contaminated=Boolean, task=String, split=String)
TEXT_DUPLICATES = _duplicates("text_duplicates")
EMBEDDINGS = document_table("embeddings", embedding=pl.List(pl.Float16), legible=Boolean)
DEDUP_CLUSTERS = _duplicates("dedup_clusters")
TRANSLATION_PAIRS = document_table("translation_pairs", translation_of=String, similarity=Float64)
TOPICS = _table("topics", topic=Int64, label=String, share=Float64)
DIVERSITY_SCORES = document_table(
    "diversity_scores", topic=Int64, close_neighbours=Int64, rarity=Float64, rarity_percent=Float64
)
DIVERSITY_LADDER = _table(
    "diversity_ladder", snapshot=String, source=String, documents=Int64, gap=Float64, predicted_gap=Float64
)
SEMANTIC_DIVERSITY = _table(
    "semantic_diversity",
    snapshot=String,
    source=String,
    documents=Int64,
    seen_before=Float64,
    slope=Float64,
    departure=Float64,
    k_eff=Float64,
    k_eff_low=Float64,
    k_eff_high=Float64,
    tokens_worth_collecting=Float64,
    verdict=String,
)
HOST_CENTRALITY = _table(
    "host_centrality",
    snapshot=String,
    host=String,
    **dict.fromkeys(("betweenness", "katz", "pagerank", "harmonic", "percentile"), Float64),
    degree=Int64,
    documents=Int64,
)
CENTRALITY_STABILITY = _table("centrality_stability", snapshot=String, sources=Int64, stability=Float64)
LOSS_SCORES = document_table(
    "loss_scores",
    model=String,
    bits_per_byte=Float64,
    percentile=Float64,
    bytes_read=Int64,
    share_read=Float64,
    reason=String,
)
MODEL_AGREEMENT = _table("model_agreement", snapshot=String, model=String, other=String, spearman=Float64)
INFLUENCE_SCORES = document_table(
    "influence_scores",
    target=String,
    influence=Float64,
    color=Float64,
    influence_percentile=Float64,
    color_percentile=Float64,
    distilled=Boolean,
    reason=String,
)
INFLUENCE_GROUPS = _table(
    "influence_groups",
    snapshot=String,
    target=String,
    grouped_by=String,
    name=String,
    documents=Int64,
    tokens=Int64,
    influence=Float64,
)
CLASSIFIER_SCORES = document_table(
    "classifier_scores",
    **dict.fromkeys(("quality", "dsir", "dsir_per_gram", "benchmark_similarity"), Float64),
    **dict.fromkeys(("quality_percentile", "dsir_percentile", "benchmark_similarity_percentile"), Float64),
    coverage=Float64,
    coverage_percentile=Float64,
)
POLICIES = _table(
    "policies",
    policy_id=String,
    role=String,
    description=String,
    runs=Int64,
    dev_bpb=Float64,
    gain=Float64,
    margin=Float64,
    chosen=Boolean,
    predicted_bpb=Float64,
    policy=String,
)
SIGNAL_EFFECTS = _table("signal_effects", feature=String, effect=Float64)
BUDGET = _table(
    "budget",
    snapshot=String,
    source=String,
    language=String,
    pool_documents=Int64,
    pool_tokens=Int64,
    documents=Int64,
    tokens=Int64,
)
MIX_DIVERSITY = _table("mix_diversity", dimension=String, pool_bits=Float64, mix_bits=Float64)
FINAL_MIX = document_table(
    "final_mix",
    score=Float64,
    tokens=Int64,
    stratum=String,
    repeats=Int64,
    source=String,
    language=String,
    url=String,
    text=String,
)
DECISIONS = document_table("decisions", selected=Boolean, stage=String, reason=String, duplicate_of=String)
TRAINING_CORPUS = _table(
    "training_corpus", file=String, xxh3_128=String, bytes=Int64, key=String, documents=Int64, tokens=Int64
)
TOKEN_MAP = _table(
    "token_map",
    doc_id=String,
    snapshot=String,
    repeat=Int64,
    file=String,
    row=Int64,
    token_start=Int64,
    token_end=Int64,
)
EVALUATION = _table("evaluation", arm=String, seed=Int64, tokens=Int64, target_bpb=Float64, off_target_bpb=Float64)
EVALUATION_TASKS = _table(
    "evaluation_tasks",
    arm=String,
    seed=Int64,
    tokens=Int64,
    task=String,
    capability=String,
    bits_per_byte=Float64,
    bytes=Int64,
    questions=Int64,
    accuracy=Float64,
    chance=Float64,
)
EVALUATION_SUMMARY = _table(
    "evaluation_summary",
    scope=String,
    name=String,
    arm=String,
    seeds=Int64,
    **dict.fromkeys(("bits_per_byte", "low", "high"), Float64),
)
EVALUATION_DIFFERENCES = _table(
    "evaluation_differences",
    **dict.fromkeys(("scope", "name", "arm", "baseline"), String),
    **dict.fromkeys(("difference", "low", "high"), Float64),
    verdict=String,
)
TOKEN_MULTIPLIERS = _table("token_multipliers", arm=String, multiplier=Float64, low=Float64, high=Float64, bound=String)
LAB_RUNS = _table(
    "lab_runs",
    **dict.fromkeys(("experiment", "arm"), String),
    **dict.fromkeys(("seed", "parameters", "tokens"), Int64),
    **dict.fromkeys(("held_out_bpb", "target_bpb", "seconds"), Float64),
)
LAB_FINDINGS = _table("lab_findings", experiment=String, name=String, value=Float64, low=Float64, high=Float64)
STAGE_RUNS = _table(
    "stage_runs",
    asset=String,
    snapshot=String,
    fingerprint=String,
    rows_in=Int64,
    rows_out=Int64,
    rows_measured=Int64,
    seconds=Float64,
    peak_rss_bytes=Int64,
    run_id=String,
    finished=pl.Datetime("us"),
)

# These are in the catalogue even while they are empty. A table that only a manifest names joins them.
CONTRACT = (
    DOCUMENTS,
    REJECTS,
    TOKEN_COUNTS,
    QUALITY_SIGNALS,
    CONTAMINATION,
    TEXT_DUPLICATES,
    EMBEDDINGS,
    DEDUP_CLUSTERS,
    TRANSLATION_PAIRS,
    TOPICS,
    DIVERSITY_SCORES,
    DIVERSITY_LADDER,
    SEMANTIC_DIVERSITY,
    HOST_CENTRALITY,
    CENTRALITY_STABILITY,
    LOSS_SCORES,
    MODEL_AGREEMENT,
    INFLUENCE_SCORES,
    INFLUENCE_GROUPS,
    CLASSIFIER_SCORES,
    ensemble_table([]),
    POLICIES,
    SIGNAL_EFFECTS,
    BUDGET,
    MIX_DIVERSITY,
    FINAL_MIX,
    DECISIONS,
    TRAINING_CORPUS,
    TOKEN_MAP,
    EVALUATION,
    EVALUATION_TASKS,
    EVALUATION_SUMMARY,
    EVALUATION_DIFFERENCES,
    TOKEN_MULTIPLIERS,
    LAB_RUNS,
    LAB_FINDINGS,
)
