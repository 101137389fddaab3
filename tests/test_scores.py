"""The scoring stages as a user runs them, and the n-gram scores behind one of them."""

import json
import random
import sqlite3
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
import transformers
from corpus import article, pages, write_lines, write_target
from scipy.stats import spearmanr
from test_clean import PROSE
from test_influence import FAMILIES, SMALL, TEXTS, save_causal_model

from curation_platform.models.recipe import ARCHITECTURES
from curation_platform.models.vocabulary import Vocabulary
from curation_platform.scoring import ngrams
from curation_platform.scoring.benchmark_similarity import best_rank_scores, rank_marks
from curation_platform.stages.reference import Reference
from curation_platform.stages.sample_text import sample_of, sample_texts
from curation_platform.store.objects import FolderObjects
from curation_platform.store.store import Store


def wanted_wins(curate, table, column, where="true"):
    """The chance that a document on the wanted topic outscores one on the other."""
    return curate.value(f"""
        with scored as (select source_id, {column} as value from {table} join documents using (doc_id) where {where})
        select avg((a.value > b.value)::int) from scored a, scored b
        where a.source_id like 'wanted%' and b.source_id like 'other%'""")


def test_dsir_gives_the_closed_form():
    weights = ngrams.dsir_weights(np.array([8.0, 2]), np.array([5.0, 5]), smoothing=0)
    assert weights @ [2, 1] == pytest.approx(0.0237, abs=5e-5)
    assert ngrams.dsir_weights(np.array([1.0, 0]), np.array([5.0, 5]))[1] == pytest.approx(0, abs=1e-3)


def test_dsir_equals_exact_n_grams_where_no_buckets_collide():
    def grams(text):
        words = text.lower().replace(".", " .").split()
        return [*words, *map(" ".join, pairwise(words))]

    target, pool = TEXTS[:6:2], TEXTS[:6]
    p, q = (pl.Series([gram for text in texts for gram in grams(text)]) for texts in (target, pool))
    expected = [sum(np.log((p == g).mean() + 1e-8) - np.log((q == g).mean() + 1e-8) for g in grams(t)) for t in pool]
    weights = ngrams.dsir_weights(ngrams.count(target, 1 << 24), ngrams.count(pool, 1 << 24), smoothing=0)
    assert ngrams.weigh(pool, weights[:, None])[0][:, 0] == pytest.approx(expected)


def test_benchmark_similarity_is_the_best_rank():
    vectors = np.random.default_rng(0).normal(size=(210, 8)).astype(np.float32)
    items, pool = np.split(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), [10])
    best = (-(items @ pool.T)).argsort(axis=1).argsort(axis=1).min(axis=0)
    assert (-np.ceil(best_rank_scores(pool, items, rank_marks(items, pool))) == best).all()


def test_five_architectures_join_a_pinned_calibration_and_vote(rerun):
    before = rerun.rows("select doc_id, bits_per_byte from loss_scores")
    models = ",".join(ARCHITECTURES)
    outcome = rerun("run", "--until", "ensemble_scores", "--set", f"scoring.models={models}")
    assert "by 5 models, which read" in outcome.err
    assert rerun.rows("select doc_id, bits_per_byte from loss_scores where model = 'transformer'") == before
    medians = rerun.rows("select median(percentile) from loss_scores group by model")
    assert medians == [(pytest.approx(50, abs=3),)] * 5
    votes = "select doc_id, avg((percentile > 50)::int) as expected from loss_scores group by all"
    assert rerun.value(f"select max(abs(vote - expected)) from ensemble_scores join ({votes}) using (doc_id)") < 1e-9
    ranks = [
        rerun.rows(f"select percentile from loss_scores where snapshot = 'snap-1' and model = '{name}'")
        for name in ("transformer", "mamba")
    ]
    query = (
        "select spearman from model_agreement where snapshot = 'snap-1' and model = 'transformer' and other = 'mamba'"
    )
    assert rerun.value(query) == pytest.approx(spearmanr(*ranks).statistic)
    with sqlite3.connect(rerun.home / "mlflow/mlflow.db") as db:
        logged = db.execute("select value, count(*) from params where key = 'architecture' and run_uuid in "
            "(select run_uuid from params where key = 'fold') group by 1").fetchall()  # fmt: skip
    assert dict(logged) == dict.fromkeys(ARCHITECTURES, 2)


def test_named_targets_each_curvature_the_ablation_and_distillation(rerun, data, tmp_path):
    other = write_target(tmp_path / "target.jsonl", "other")
    job = ["run", "--until", "influence_scores"]
    rerun("run", "--until", "ensemble_scores", "--target", f"yes={data / 'target.jsonl'},no={other}")
    assert wanted_wins(rerun, "influence_scores", "influence", "target = 'yes'") > 0.95
    assert wanted_wins(rerun, "influence_scores", "influence", "target = 'no'") < 0.05
    total = rerun.value(
        "select sum(influence * tokens) from influence_scores join token_counts using (doc_id) where target = 'no'"
    )
    sums = rerun.rows("select sum(influence) from influence_groups where target = 'no' group by grouped_by")
    assert sums == [(pytest.approx(total),)] * 2

    for curvature in ("lissa", "none"):
        outcome = rerun(*job, "--target", data / "target.jsonl", "--set", f"scoring.curvature={curvature}")
        assert wanted_wins(rerun, "influence_scores", "influence") > 0.95 and "exact gradients" not in outcome.err

    exact = rerun.rows("select influence from influence_scores")
    rerun(*job, "--set", "scoring.absolute_influence=true")
    values, ranks = np.array(rerun.rows("select influence, influence_percentile from influence_scores")).T
    assert values.min() < 0 and spearmanr(np.abs(values), ranks).statistic > 0.95

    rerun(*job, "--set", "scoring.distil_above=0")
    assert rerun.rows("select distinct distilled from influence_scores") == [(True,)]
    reported = Store(FolderObjects(rerun.home / "store")).head("influence_scores", "snap-1").facts["distilled_spearman"]
    found = spearmanr(exact, rerun.rows("select influence from influence_scores")).statistic
    assert 0.6 < found == pytest.approx(reported["target influence"], abs=1e-3)
    assert "in two targets" in rerun.attempt(*job, "--target", f"a={other},b={other}").err


def test_published_models_read_whole_documents_and_steer_by_influence(rerun, tmp_path):
    save_causal_model(tmp_path / "gpt2", FAMILIES["gpt2"][0], Vocabulary.train(TEXTS, 512))
    settings = [f"scoring.models={tmp_path / 'gpt2'},transformer", "scoring.windows=all", "scoring.context=64"]
    outcome = rerun("run", "--until", "influence_scores", *(f"--set={one}" for one in settings))
    assert "which read 100% of the text" in outcome.err and "exact gradients" not in outcome.err
    assert rerun.value("select bool_and(bytes_read = strlen(text)) from loss_scores join documents using (doc_id)")
    assert wanted_wins(rerun, "influence_scores", "color") > 0.9
    assert wanted_wins(rerun, "influence_scores", "influence") > 0.9


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("scoring.models=sentence-transformers/all-MiniLM-L6-v2", "all-MiniLM-L6-v2 cannot serve as"),
        ("classifier.model=sentence-transformers/all-MiniLM-L6-v2", "no weights for classifier"),
        ("scoring.models=mamab", "mamab is none of transformer, mamba"),
        ("classifier={model='a', field='b'}", "give one of"),
    ],
)
def test_a_model_that_cannot_serve_is_refused_before_any_stage(curate, data, tiny, setting, message):
    outcome = curate.attempt("run", data / "crawl", "--config", tiny, "--skip", "embeddings", "--set", setting)
    assert outcome.code == 1 and message in outcome.err and not (curate.home / "store/heads").exists()


def test_quality_from_curated_text_a_field_or_a_published_classifier(curate, tmp_path, tiny):
    rows = [page | {"meta": {"edu": n % 7} if n else {}} for n, page in enumerate(pages(0, 90))]
    curated = write_lines(tmp_path / "good.jsonl", [{"text": article(n, "wanted")} for n in range(500, 540)])
    job = ["run", write_lines(tmp_path / "in.jsonl", rows), "--config", tiny, "--skip", "embeddings,loss"]
    assert "rank by +1.00 quality" in curate(*job, "--set", f"classifier.curated={curated}").out
    assert wanted_wins(curate, "classifier_scores", "quality") > 0.99
    assert (
        curate.value("select avg((source_id like 'wanted%')::int) from final_mix join documents using (doc_id)") > 0.9
    )

    assert "dev or test text" in curate.attempt(*job, "--test", curated).err

    job += ["--until", "classifier_scores", "--set", "classifier.curated="]
    curate(*job, "--set", "classifier.field=meta.edu")
    found = curate.rows("select quality, metadata from classifier_scores join documents using (doc_id)")
    assert [quality for quality, _ in found] == [json.loads(metadata)["meta"].get("edu") for _, metadata in found]
    assert "has a number in meta.nope" in curate.attempt(*job, "--set", "classifier.field=meta.nope").err

    kind, config = transformers.AutoModelForSequenceClassification, transformers.LlamaConfig(**SMALL, num_labels=3)
    model, tokenizer, _ = save_causal_model(tmp_path / "scorer", config, Vocabulary.train(TEXTS, 512), kind)
    job += ["--set", "classifier.field=", "--set", f"classifier.model={tmp_path / 'scorer'}"]
    assert "LABEL_0, LABEL_1, LABEL_2" in curate.attempt(*job).err
    curate(*job, "--set", "classifier.label=LABEL_1")
    for quality, text in curate.rows(
        "select quality, text from classifier_scores join documents using (doc_id) limit 5"
    ):
        ids = tokenizer(text, truncation=True, max_length=512, return_tensors="pt")["input_ids"]
        assert quality == pytest.approx(model(ids).logits.softmax(dim=1)[0, 1].logit().item(), abs=1e-4)


def test_chinese_code_and_synthetic_text_keep_their_shares_and_odd_documents_get_scores(curate, tmp_path, tiny, data):
    rng = random.Random(0)
    chinese = ["".join(rng.choices(PROSE["zh"], k=300)) for _ in range(70)]
    code = ["\n".join(f"v{rng.randrange(99)} = f{rng.randrange(99)}(x, {n})" for _ in range(25)) for n in range(60)]
    synthetic = [f"Answer: {article(n)}" for n in range(60)] + ["a", "\u200b."]
    paths = {
        name: write_lines(tmp_path / f"{name}.jsonl", [{"text": text} for text in texts])
        for name, texts in {
            "web": chinese,
            "code": code,
            "synthetic": synthetic,
            "book": [article("book", lines=3000)],
        }.items()
    }
    sources = [f"--source={kind}={paths[kind]}:{kind}" for kind in ("code", "synthetic")]
    job = [
        "--snapshot",
        "s",
        "--target",
        data / "target.jsonl",
        "--config",
        tiny,
        "--skip",
        "search",
        "--rules",
        "none",
    ]
    curate("run", paths["web"], *sources, *job)
    shares = curate.rows("select sum(tokens) / sum(pool_tokens) from budget group by source")
    assert shares == [(pytest.approx(0.3, abs=0.04),)] * 3
    store = Store(FolderObjects(curate.home / "store"))
    calibrated = store.head("calibration")
    trained_on = sample_texts(store, sample_of(calibrated), 0, (Reference.of(calibrated).folds, None))
    assert len(trained_on) == 130 and not any(text.startswith("Answer") for text in trained_on)

    curate("run", paths["web"], *sources, f"--source=books={paths['book']}", *job, "--until", "ensemble_scores")
    columns = "bits_per_byte, influence, color, quality, dsir"
    tables = "loss_scores join influence_scores using (doc_id) join classifier_scores using (doc_id)"
    values = np.array(curate.rows(f"select {columns} from {tables}"), float)
    assert len(values) == 193 and np.isfinite(values).all()
    # The English model of these tests cannot spell Chinese.
    query = (
        "select distinct legible, isfinite(benchmark_similarity) from classifier_scores join embeddings using (doc_id)"
    )
    assert set(curate.rows(query)) == {(True, True), (False, None)}
    assert curate.value("select min(share_read) from loss_scores") < 0.001
