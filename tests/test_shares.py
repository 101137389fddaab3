import tomllib

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from test_selection import PRIOR, cut, kept, make_pool

from curation_platform.selection.cut import select
from curation_platform.selection.diversity import entropies
from curation_platform.selection.policy import RANDOM, Policy
from curation_platform.selection.policy_file import to_toml
from curation_platform.selection.presets import NAMES, preset
from curation_platform.selection.settings import Budget, Mix


def varied_pool(seed=0, count=4000):
    rng = np.random.default_rng(seed)
    return make_pool(
        count,
        tokens=rng.integers(1, 100, count),
        source=rng.choice(["web", "code", "books"], count, p=[0.7, 0.2, 0.1]),
        language=rng.choice(["en", "zh", "de"], count, p=[0.7, 0.2, 0.1]),
        topic=rng.choice(4, count, p=[0.55, 0.15, 0.15, 0.15]),
        host=[f"h{n}" for n in rng.zipf(1.5, count)],
        color=rng.uniform(0, 100, count),
        style_signals=pl.Series(rng.normal(0, 0.01, (count, 6)) + (rng.random((count, 1)) < 0.1)).arr.to_list(),
    )


def shares(result, column):
    tokens = result.group_by(column).agg((pl.col("tokens") * pl.col("repeats")).sum())
    return {name: held / tokens["tokens"].sum() for name, held in tokens.rows()}


def mixed(pool, policy=PRIOR, budget=None, **mix):
    return cut(pool, policy.under(Mix(**mix)), **budget or {"tokens": 30_000})


MIXES = st.fixed_dictionaries(
    {},
    optional={
        "weights": st.sampled_from([{"source": {"code": 3}}, {"topic": {"1": 0.2}, "language": {"de": 0.01}}]),
        "quotas": st.sampled_from([{"language": {"zh": 0.5}}, {"source": {"web": 0.3}, "topic": {"2": 0.4}}]),
        "balance": st.sampled_from([{"length": 1}, {"host": 0.5}]),
        "host_cap": st.just(0.1),
        "max_repeats": st.integers(1, 4),
    },
)


@given(MIXES, st.integers(2000, 10_000))
def test_any_mix_meets_the_budget_and_its_caps_and_keeps_every_language(mix, tokens):
    result = mixed(varied_pool(count=400), budget={"tokens": tokens}, **mix)
    assert 0 <= (result["tokens"] * result["repeats"]).sum() - tokens < 100
    assert result["repeats"].max() <= mix.get("max_repeats", 1)
    assert max(shares(result, "host").values()) <= mix.get("host_cap", 1)
    assert min(shares(result, "language").values()) > 0


@pytest.mark.parametrize(
    ("group", "name", "others"), [("source", "code", 0.8), ("language", "de", 0.9), ("topic", 1, 0.85)]
)
def test_a_weight_multiplies_a_groups_odds(group, name, others):
    found = shares(mixed(varied_pool(), weights={group: {str(name): 3}}), group)[name]
    assert found == pytest.approx(3 * (1 - others) / (3 * (1 - others) + others), abs=0.04)


def test_weighing_topics_moves_no_tokens_between_languages():
    pool = varied_pool().with_columns(topic=pl.when(language="zh").then(9).otherwise("topic"))
    assert shares(mixed(pool, weights={"topic": {"9": 0.1}}), "language")["zh"] == pytest.approx(0.2, abs=0.02)


def test_a_quota_is_met_with_the_best_of_its_group():
    result = mixed(varied_pool(), quotas={"source": {"code": 0.5, "books": 0.2}})
    assert shares(result, "source") == pytest.approx({"code": 0.5, "books": 0.2, "web": 0.3}, abs=100 / 30_000)
    code = result.filter(source="code", language="en")
    assert code.filter("selected")["color"].min() > code.filter(~pl.col("selected"))["color"].max()


def test_quotas_on_two_dimensions_hold_together():
    pool = varied_pool().with_columns(language=pl.when(source="code").then(pl.lit("en")).otherwise("language"))
    result = mixed(pool, quotas={"source": {"code": 0.3}, "language": {"zh": 0.3}})
    assert (shares(result, "source")["code"], shares(result, "language")["zh"]) == pytest.approx((0.3, 0.3), abs=0.01)


def test_only_the_user_can_make_a_language_vanish():
    pool = make_pool(1000, language=["en"] * 999 + ["cy"], loss=[50.0] * 999 + [99.0], color=np.arange(1000.0, 0, -1))
    for policy in (PRIOR, Policy(loss_band=(30, 95))):
        result = cut(pool, policy, keep=0.01)
        assert result["selected"][-1] and len(kept(result)) == 10
    assert result["stratum"][-1] == "language_floor"
    for asked in ({"weights": {"language": {"cy": 0}}}, {"quotas": {"language": {"en": 1}}}):
        assert mixed(pool, **asked)["reason"][-1] == "no_share"
    assert not cut(pool.with_columns(contaminated=pl.col("language") == "cy"), PRIOR)["selected"][-1]


def test_a_small_group_repeats_its_best_first_and_no_more_than_allowed():
    pool = make_pool(110, source=["web"] * 100 + ["code"] * 10, color=np.arange(110.0))
    result = mixed(pool, budget={"tokens": 500}, quotas={"source": {"code": 0.5}}, max_repeats=4)
    assert result["repeats"][100:].to_list() == [2] * 5 + [3] * 5
    assert result["repeats"][:100].to_list() == [0] * 75 + [1] * 25
    assert set(mixed(pool, budget={"tokens": 10**6}, max_repeats=3)["repeats"]) == {3}


def test_a_capped_host_keeps_its_best():
    pool = make_pool(100, host=["big"] * 50 + [f"h{n}" for n in range(50)], color=np.arange(100.0, 0, -1))
    result = mixed(pool, budget={"tokens": 200}, host_cap=0.25)
    assert kept(result) == [*range(5), *range(50, 65)]
    assert set(result["reason"][5:50]) == {"over_host_cap"}


def test_a_cap_leaves_a_quota_met_and_one_long_document_does_not_bar_its_host():
    pool = varied_pool().with_columns(host=pl.format("h{}", pl.int_range(pl.len()) % 60))
    result = mixed(pool, quotas={"language": {"de": 0.25}}, host_cap=0.02)
    assert shares(result, "language")["de"] == pytest.approx(0.25, abs=0.01)
    pool = make_pool(30, host="one", tokens=[400] + [10] * 29, color=np.arange(30.0, 0, -1))
    assert kept(mixed(pool, budget={"tokens": 600}, host_cap=0.5)) == list(range(1, 30))


def bits(pool, **mix):
    db = duckdb.connect()
    db.register("pool", pool)
    select(db, PRIOR.under(Mix(**mix)), Budget(keep=0.1), 0)
    return {name: both for name, *both in entropies(db).rows()}


@pytest.mark.parametrize("dimension", ["language", "topic", "host", "style", "length"])
def test_balance_raises_the_entropy(dimension):
    pool = varied_pool()
    assert bits(pool, balance={dimension: 1})[dimension][1] > bits(pool)[dimension][1] + 0.05


def test_entropy_equals_scipys():
    found = bits(pool := varied_pool(), balance={"topic": 1})
    assert found["host"][0] == pytest.approx(entropy(pool.group_by("host").agg(pl.sum("tokens"))["tokens"], base=2))
    assert found["topic"][1] == pytest.approx(2, abs=0.001)


def test_reversed_takes_what_was_last():
    pool = make_pool(100, color=np.arange(100.0), loss=[99.0 if n in (98, 99) else 50.0 for n in range(100)])
    assert kept(cut(pool, Policy(weights={"color": 1}, loss_band=(0, 95)).reversed(), keep=0.05)) == [0, 1, 2, 98, 99]
    assert not set(kept(cut(pool, RANDOM))) & set(kept(cut(pool, RANDOM.reversed())))


def test_names_are_values_and_never_sql():
    name = "a'); drop table pool; --$v0"
    assert shares(mixed(make_pool(100, source=["web", name] * 50), weights={"source": {name: 0}}), "source")[name] == 0


@pytest.mark.parametrize(
    "policy",
    [*(preset(name, ["quality"]) for name in NAMES), RANDOM.under(Mix(weights={"topic": {"3": 2}}, host_cap=0.1))],
)
def test_a_policy_file_reads_back_the_same(policy):
    assert Policy(**tomllib.loads(to_toml(policy))) == policy
