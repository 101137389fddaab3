import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curation_platform.proxy.candidates import Space, changed
from curation_platform.selection.cut import select
from curation_platform.selection.policy import RANDOM, Policy
from curation_platform.selection.presets import preset
from curation_platform.selection.settings import Budget

SIGNALS = ["centrality", "color", "influence", "loss"]
PRIOR = Policy(weights={"color": 1})


def make_pool(count, **columns):
    defaults = {"snapshot": "s", "source": "web", "language": "en", "tokens": 10, "vote": 1.0, "contaminated": False}
    defaults |= {"host": pl.Series([None] * count, dtype=pl.String), "topic": 0}
    defaults |= dict.fromkeys(SIGNALS, 50.0)
    return pl.DataFrame({"doc_id": [f"{n:04}" for n in range(count)], **defaults, **columns})


def cut(pool, policy, seed=0, **budget):
    db = duckdb.connect()
    db.register("pool", pool)
    select(db, policy, Budget(**budget), seed)
    return db.sql("from pool join selection using (doc_id) order by doc_id").pl()


def kept(result):
    return [int(doc_id) for doc_id in result.filter("selected")["doc_id"]]


def random_pool(seed, count=300):
    rng = np.random.default_rng(seed)
    pool = make_pool(
        count,
        tokens=rng.integers(1, 500, count),
        language=rng.choice(["en", "zh", "de"], count, p=[0.9, 0.08, 0.02]),
        snapshot=rng.choice(["a", "b"], count),
        **{name: rng.uniform(1, 100, count) for name in SIGNALS},
    )
    return pool.with_columns(centrality=pl.when(pl.col("centrality") > 40).then("centrality"))


@given(st.integers(0, 99), st.floats(0.05, 0.6))
def test_any_policy_meets_the_budget_keeps_each_language_and_ignores_row_order(seed, keep):
    space = Space(SIGNALS, {"topic": ["0", "1"], "source": ["web"]})
    pool, policy = random_pool(seed), changed(PRIOR, space, np.random.default_rng(seed), 8)
    policy = policy.model_copy(update={"loss_band": (0, 100)})
    result = cut(pool, policy, keep=keep)
    for _, snapshot in result.group_by("snapshot"):
        chosen = snapshot.filter("selected")
        assert 0 <= chosen["tokens"].sum() - keep * snapshot["tokens"].sum() < chosen["tokens"].max()
        for language in set(snapshot["language"]):
            assert language in chosen["language"]
    assert cut(pool.reverse(), policy, keep=keep).equals(result)


def test_the_best_are_kept_and_a_negative_weight_reverses_that():
    pool = make_pool(10, color=np.arange(10.0))
    assert kept(cut(pool, PRIOR, keep=0.3)) == [7, 8, 9]
    assert kept(cut(pool, Policy(weights={"color": -1}), keep=0.3)) == [0, 1, 2]
    assert len(kept(cut(pool, PRIOR, keep=1))) == 10


def test_a_reserved_share_goes_to_the_top_of_its_signal_whatever_the_score():
    pool = make_pool(100, color=np.arange(100.0), influence=np.arange(100.0, 0, -1))
    result = cut(pool, Policy(weights={"color": 1}, reserved={"influence": 0.2}), keep=0.2)
    assert kept(result) == [0, 1, 2, 3, *range(84, 100)]
    assert result.filter("selected")["stratum"].to_list() == ["top_influence"] * 4 + ["ranked"] * 16


def test_a_weak_language_keeps_its_share():
    pool = make_pool(100, language=["en"] * 80 + ["zh"] * 20, color=np.arange(100.0, 0, -1))
    assert kept(cut(pool, PRIOR, keep=0.25)) == [*range(20), *range(80, 85)]


def test_groups_of_one_document_get_their_share_and_no_more():
    pool = make_pool(1000, source=["web"] * 500 + [f"rare{n}" for n in range(500)])
    assert cut(pool, PRIOR, keep=0.3)["selected"][500:].mean() == pytest.approx(0.3, abs=0.05)


def test_with_one_budget_a_better_snapshot_pushes_the_old_one_out():
    pool = make_pool(20, snapshot=["old"] * 10 + ["new"] * 10, color=np.arange(20.0))
    assert kept(cut(pool, PRIOR, tokens=50)) == [15, 16, 17, 18, 19]
    assert kept(cut(pool, PRIOR, keep=0.2)) == [8, 9, 18, 19]


def test_band_and_vote_bar_documents_with_a_reason():
    pool = make_pool(100, loss=np.arange(1.0, 101), vote=[1.0] * 94 + [0.2] * 6)
    result = cut(pool, Policy(loss_band=(30, 95), min_vote=0.7), keep=1)
    assert result.filter("selected")["loss"].to_list() == list(range(31, 95))
    assert dict(result["reason"].value_counts().rows()) == {
        "selected": 64,
        "outside_loss_band": 35,
        "below_vote": 1,
    }


@pytest.mark.parametrize(("share", "central", "peripheral"), [(0.5, 10, 10), (0.25, 5, 15), (1, 20, 0), (0, 0, 20)])
def test_central_and_peripheral_halves_and_unknown_hosts(share, central, peripheral):
    pool = make_pool(200, centrality=[*np.arange(1.0, 101), *[None] * 100])
    chosen = cut(pool, Policy(central_share=share), keep=0.2).filter("selected")
    assert chosen.filter(stratum="central")["centrality"].to_list() == list(range(101 - central, 101))
    assert chosen.filter(stratum="peripheral")["centrality"].to_list() == list(range(1, peripheral + 1))
    assert len(chosen.filter(stratum="unknown_host")) == 20


def test_when_all_hosts_tie_both_halves_want_the_best_and_none_is_picked_twice():
    policy = Policy(weights={"color": 1}, central_share=0.5)
    result = cut(make_pool(100, color=np.arange(100.0)), policy, keep=0.2)
    assert kept(result) == list(range(80, 100))
    assert result["wanted_by_both"].to_list() == [False] * 90 + [True] * 10


@pytest.mark.parametrize("combine", ["multiply", "add"])
def test_the_papers_recipe_takes_the_extremes_of_its_formulas(combine):
    rng = np.random.default_rng(0)
    c, q = rng.normal(0, 2, 400), rng.uniform(0, 1, 400)
    pool = make_pool(400, centrality_value=c, quality_value=q, quality=50.0, centrality=[*[50.0] * 390, *[None] * 10])
    pool = pool.with_columns(centrality_value=pl.when(pl.col("centrality").is_not_null()).then("centrality_value"))
    result = cut(pool, preset("webgraphmix", ["quality"]).model_copy(update={"combine": combine}), tokens=400)
    c, q = np.exp(c[:390] - c[:390].max()), np.exp(q[:390] - q.max())
    up, down = (c * q, c / q) if combine == "multiply" else (c + q, c - q)
    central, peripheral = set(np.argsort(-up)[:20]), set(np.argsort(down)[:20])
    assert central | peripheral <= set(kept(result)) and len(kept(result)) == 40
    assert {int(n) for n in result.filter("wanted_by_both")["doc_id"]} == central & peripheral
    assert set(result["reason"][390:]) == {"unknown_host"}


def test_with_no_score_tied_hosts_fill_both_halves():
    result = cut(make_pool(100), Policy(central_share=0.5), keep=0.2).filter("selected")
    assert dict(result["stratum"].value_counts().rows()) == {"central": 10, "peripheral": 10}
    assert not result["wanted_by_both"].any()


def test_random_follows_the_seed():
    first, second = (set(kept(cut(make_pool(1000), RANDOM, seed, keep=0.5))) for seed in (0, 1))
    assert len(first & second) == pytest.approx(250, abs=40)


@pytest.mark.parametrize("share", [0.25, 0.75])
def test_halves_that_want_the_same_documents_keep_their_shares(share):
    pool = make_pool(400, centrality=50.0, centrality_value=0.0, quality=50.0, quality_value=np.arange(400.0))
    policy = Policy(weights={"quality": 1}, central_share=share, normalise="exp")
    result = cut(pool, policy, keep=0.2).filter("selected")
    assert kept(result) == list(range(320, 400)) and len(result.filter(stratum="central")) == 80 * share
