"""Every stage, after those that it builds on. Commands that must start fast use this in place of Dagster's graph."""

from curation_platform.stages.budget import budget
from curation_platform.stages.calibration import calibration
from curation_platform.stages.classifier_scores import classifier_scores
from curation_platform.stages.contamination import contamination
from curation_platform.stages.custom_scores import custom_scores
from curation_platform.stages.dedup_clusters import dedup_clusters
from curation_platform.stages.embeddings import embeddings
from curation_platform.stages.ensemble_scores import ensemble_scores
from curation_platform.stages.evaluation import evaluation
from curation_platform.stages.evaluation_text import evaluation_text
from curation_platform.stages.final_mix import final_mix
from curation_platform.stages.host_centrality import host_centrality
from curation_platform.stages.host_graph import host_graph
from curation_platform.stages.influence_scores import influence_scores
from curation_platform.stages.loss_scores import loss_scores
from curation_platform.stages.proxy_runs import proxy_runs
from curation_platform.stages.quality_signals import quality_signals
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.stages.selection_policy import selection_policy
from curation_platform.stages.semantic_diversity import semantic_diversity
from curation_platform.stages.text_duplicates import text_duplicates
from curation_platform.stages.token_counts import token_counts
from curation_platform.stages.topics import topics
from curation_platform.stages.training_corpus import training_corpus

TO_THE_MIX = (
    host_graph,
    evaluation_text,
    raw_documents,
    token_counts,
    contamination,
    host_centrality,
    quality_signals,
    text_duplicates,
    embeddings,
    topics,
    calibration,
    dedup_clusters,
    semantic_diversity,
    loss_scores,
    influence_scores,
    classifier_scores,
    custom_scores,
    ensemble_scores,
    proxy_runs,
    selection_policy,
    budget,
    final_mix,
)
ON_REQUEST = (evaluation, training_corpus)
