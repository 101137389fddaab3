import math
import random

import numpy as np
import polars as pl
import pytest
from corpus import TOPICS, VOCABULARY, article, bag, shuffled, write_lines

from curation_platform.dedup import diversity
from curation_platform.dedup.topics import label_topics
from curation_platform.dedup.vectors import cut


def unit(rng, count, width=48):
    return cut(rng.normal(size=(count, width)).astype(np.float32), width)


def draws(seed, pool, count, noise=0.02):
    """Noisy copies from a pool whose members lean one way, as real embeddings do."""
    rng = np.random.default_rng(seed)
    members = unit(rng, pool) + np.float32(0.1)
    return cut(members[rng.integers(pool, size=count)] + noise * rng.normal(size=(count, 48)).astype(np.float32), 48)


def test_the_formula():
    assert diversity.pool_size(1001, 0.5) == pytest.approx(1442.7, abs=0.05)


@pytest.mark.parametrize("pool", [20, 200, 2000, 20_000])
@pytest.mark.parametrize("noise", [0, 0.02])
def test_k_eff_finds_a_planted_pool(pool, noise):
    found = diversity.effective_pool(draws(0, pool, 20_000, noise), 0.92)
    assert found.estimate == pytest.approx(pool, rel=0.1)
    assert found.low < found.estimate < found.high < 1.4 * found.low


@pytest.mark.parametrize(("pool", "count"), [(100, 2000), (600, 500)])
def test_the_interval_covers_the_truth(pool, count):
    found = [diversity.effective_pool(draws(seed, pool, count), 0.92) for seed in range(60)]
    assert np.mean([one.low <= pool <= one.high for one in found]) >= 0.9


def test_too_few_or_too_many_duplicates_give_a_bound():
    sparse = diversity.effective_pool(draws(0, 50_000, 2000), 0.92)
    assert sparse.estimate is None and sparse.high is None and 20_000 < sparse.low < 50_000
    assert diversity.effective_pool(draws(0, 1, 500), 0.92) == (None, None, 1)


def test_the_ladder_of_a_sphere_is_two_over_n():
    fit = diversity.ladder(unit(np.random.default_rng(0), 8192, 3))
    assert fit.gaps == pytest.approx([2 / size for size in fit.sizes], rel=0.08)
    assert (fit.slope, fit.departure) == (pytest.approx(-1, abs=0.03), pytest.approx(1, abs=0.12))


def test_a_finite_pool_departs_from_its_power_law():
    assert diversity.ladder(draws(0, 10**6, 8192)).departure > 0.9
    assert diversity.ladder(draws(0, 8000, 8192)).departure < 0.6


def test_collecting_pays_until_half_of_it_repeats():
    more = diversity.draws_worth_making(10_000, 2000, 0)
    rng = np.random.default_rng(0)
    held = rng.integers(10_000, size=2000 + round(more))
    assert len(set(held)) / 10_000 == pytest.approx(0.5, abs=0.02)
    assert diversity.draws_worth_making(10_000, 2000, 0.5) == 0


def test_labels_are_a_topics_own_words():
    names = list(TOPICS)
    rows = [{"topic": n % 2, "language": "en", "text": article(n, names[n % 2])} for n in range(60)]
    for topic, label in label_topics(pl.DataFrame(rows)).rows():
        assert len(label.split(", ")) == 5 and set(label.split(", ")) <= set(TOPICS[names[topic]])


def test_sources_compare_and_a_later_snapshot_sees_the_same_pool(curate, tmp_path, tiny, static_model):
    rng = random.Random(0)

    def synthetic(snapshot):
        """Draws from 400 documents: some as exact copies, and the rest reworded."""
        texts = (bag(rng.randrange(400)) for _ in range(3000))
        rows = [{"text": shuffled(text, rng.randrange(3))} for text in texts]
        write_lines(tmp_path / f"synthetic/{snapshot}/a.jsonl", rows)

    synthetic("s1"), synthetic("s2")
    write_lines(tmp_path / "web/s1/a.jsonl", [{"text": bag(f"web {n}")} for n in range(1500)])
    job = [
        "--until",
        "semantic_diversity",
        "--config",
        tiny,
        "--rules",
        "none",
        "--set",
        f"embeddings.model={static_model}",
        "--set=embeddings.window_tokens=256",
    ]
    curate("run", tmp_path / "web", "--source", f"made={tmp_path / 'synthetic'}:synthetic", *job)
    rows = curate.rows("""
        select k_eff, k_eff_low, seen_before, tokens_worth_collecting, documents from semantic_diversity
        where source is not null order by snapshot, source""")
    first, web, second = rows
    assert (first[0], *first[2:]) == (pytest.approx(400, rel=0.1), 0, 0, 3000)
    assert (second[0], *second[2:]) == (pytest.approx(400, rel=0.1), pytest.approx(1, abs=0.01), 0, 3000)
    assert web[0] is None and web[1] > 100_000
    tokens = curate.value("select avg(tokens) from token_counts join documents using (doc_id) where source = 'web'")
    assert web[3] == pytest.approx((web[1] * math.log(2) - 1500) * tokens)
    rungs = curate.rows("select documents from diversity_ladder where source = 'web'")
    assert rungs == [(2**power,) for power in range(4, 11)]
    assert curate.value("select count(*) from diversity_scores join topics using (topic)") == pytest.approx(1900, abs=2)


@pytest.mark.parametrize("copies", [5, 60])
def test_copies_that_stay_weigh_one_together(deduplicate, curate, copies):
    """Each has a figure of its own, so none is removed."""
    texts = [f"{shuffled(bag(0), n)} {n}" for n in range(copies)] + [bag(n) for n in range(1, 30)]
    removable = shuffled(bag(1), 1).rpartition(" ")[0]
    assert set(deduplicate([*texts, removable], table="dedup_clusters", until="semantic_diversity")) == {len(texts)}
    query = "select rarity from diversity_scores join documents using (doc_id) order by source_id::int"
    assert [rarity for (rarity,) in curate.rows(query)] == pytest.approx([1 / copies] * copies + [1] * 29)


def test_topics_are_the_planted_ones_and_a_new_snapshot_keeps_them(deduplicate, curate):
    def texts(seed):
        return [" ".join(random.Random(seed + n).sample(VOCABULARY[n % 2 * 60 :][:60], 20)) for n in range(80)]

    options = {"table": "dedup_clusters", "until": "semantic_diversity", "diversity__topics": 2}
    deduplicate(texts(0), **options)
    topics = curate.rows("from topics")
    deduplicate(texts(0), texts(100), **options)
    assert curate.rows("from topics") == topics
    assert (
        len(
            curate.rows("select distinct topic, source_id::int % 2 from diversity_scores join documents using (doc_id)")
        )
        == 2
    )
