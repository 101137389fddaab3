"""The lab's fits, readers and plan, against planted truths."""

import json
import math
from itertools import product

import numpy as np
import pytest
from conftest import Curate
from corpus import write_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import curve_fit
from scipy.stats import t
from sklearn.metrics import roc_auc_score

from curation_platform.dedup.k_eff import KEff
from curation_platform.errors import CurationError
from curation_platform.lab import laws
from curation_platform.lab.alignment import alignment_of
from curation_platform.lab.budget import Cost, best_of, spend, weigh
from curation_platform.lab.duplication import FRESH, POOL, Corpus, duplication_findings
from curation_platform.lab.findings import HELD_OUT, LabRun
from curation_platform.lab.fitting import Unidentified
from curation_platform.lab.own_runs import read_runs
from curation_platform.lab.parallel_text import read_parallel
from curation_platform.lab.scaling import as_interval, kept, scaling_findings
from curation_platform.lab.variety import change_in_size, variety_of
from curation_platform.proxy.comparison import Interval, Multiplier
from curation_platform.proxy.runs import RANDOM_CLEAN

PLANTED = {"E": 1.69, "A": 406.4, "B": 410.7, "alpha": 0.34, "beta": 0.28}
SIZES, TOKENS = np.array(list(product(np.geomspace(1e7, 1e10, 6), np.geomspace(1e8, 1e12, 6)))).T


def loss(sizes, tokens, E=1.69, A=406.4, B=410.7, alpha=0.34, beta=0.28):
    return E + A / sizes**alpha + B / tokens**beta


def noisy(values, noise=1e-3, seed=0):
    return values * (1 + noise * np.random.default_rng(seed).normal(size=np.shape(values)))


def means(fit):
    return {name: one.mean for name, one in fit.constants.items()}


def run(arm, seed, parameters, tokens, value, **measures):
    return LabRun(arm, seed, parameters, tokens, {HELD_OUT: value}, measures, [], 0, 0)


@settings(max_examples=10)
@given(st.floats(0.5, 3), st.floats(50, 900), st.floats(50, 900), st.floats(0.15, 0.5), st.floats(0.15, 0.5))
def test_any_planted_scaling_law_is_recovered(E, A, B, alpha, beta):
    fit = laws.fit_scaling(SIZES, TOKENS, loss(SIZES, TOKENS, E, A, B, alpha, beta))
    assert list(means(fit).values()) == pytest.approx([E, A, B, alpha, beta], rel=1e-3)


def test_with_noise_the_fit_and_its_intervals_are_scipys():
    fit = laws.fit_scaling(SIZES, TOKENS, losses := noisy(loss(SIZES, TOKENS)))
    assert means(fit) == pytest.approx(PLANTED, rel=0.05) and 1e-4 < fit.held_out_error < 3e-3
    found, covariance = curve_fit(lambda x, *own: loss(*x, *own), (SIZES, TOKENS), losses, [*PLANTED.values()], losses)
    assert fit.estimates == pytest.approx(found, rel=1e-4)
    alpha = fit.constants["alpha"]
    assert alpha.high - alpha.mean == pytest.approx(t.ppf(0.975, 31) * covariance[3, 3] ** 0.5, rel=1e-2)


def test_rounded_losses_that_happen_to_fit_exactly_still_leave_an_interval():
    sizes, tokens = np.array(list(product((1e7, 1.25e8, 1.3e9), (2e8, 2.5e9, 3e10)))).T
    found = laws.fit_scaling(sizes, tokens, loss(sizes, tokens).round(3)).constants
    assert all(found[name].low < value < found[name].high for name, value in PLANTED.items())


def test_the_held_out_error_shows_a_law_that_breaks_at_the_largest_runs():
    is_large = np.sort(SIZES * TOKENS)[-7] <= SIZES * TOKENS
    fit = laws.fit_scaling(SIZES, TOKENS, loss(SIZES, TOKENS) * np.where(is_large, 1.02, 1))
    assert fit.held_out_points == 7 and fit.held_out_error == pytest.approx(1 - 1 / 1.02, rel=1e-3)


@pytest.mark.parametrize(
    ("sizes", "tokens", "losses", "cause"),
    [
        (np.full(36, 1e9), TOKENS, loss(1e9, TOKENS), "3 different model sizes"),
        (SIZES, 20 * SIZES, loss(SIZES, 20 * SIZES), "cannot be told apart"),
        (SIZES**0.01, TOKENS, loss(SIZES**0.01, TOKENS), "only 1.07 times"),
        (SIZES[::7][[0, 1, 2, 3]], TOKENS[[3, 0, 5, 1]], np.arange(4) + 2, "too few"),
        (SIZES, TOKENS, np.full(36, 3.0), "no trend"),
        (SIZES, TOKENS, 10 - loss(SIZES, TOKENS), "no trend"),
        (SIZES, TOKENS, noisy(loss(1e9, TOKENS)), "alpha"),
        (SIZES, TOKENS, noisy(np.full(36, 3.0), 0.05), "alpha|beta"),
    ],
)
def test_points_that_cannot_identify_the_law_are_refused(sizes, tokens, losses, cause):
    with pytest.raises(Unidentified, match=cause):
        laws.fit_scaling(sizes, tokens, losses)


def test_the_selection_laws_recover_planted_constants():
    factors, randoms, shares = np.geomspace(1, 16, 12), np.linspace(2, 3, 12), np.geomspace(0.02, 0.8, 8)
    fit = laws.fit_selection_term(factors, randoms, noisy(randoms + 0.9 * (factors**-0.4 - 1)))
    assert means(fit) == pytest.approx({"C": 0.9, "gamma": 0.4}, rel=0.05)
    assert means(laws.fit_quality(factors, noisy(factors**-0.15))) == pytest.approx(
        {"scale": 1, "gamma": 0.15}, rel=0.05
    )
    fit = laws.fit_ceiling(shares, noisy(1 + 2.5 * (1 - shares**0.7)))
    assert means(fit) == pytest.approx({"rise": 2.5, "k": 0.7}, rel=0.05)
    with pytest.raises(Unidentified):
        laws.fit_quality(np.full(12, 2.0), noisy(np.full(12, 0.9)))


def test_a_sweep_finds_where_a_planted_gain_levels_off():
    worth = {0.8: 1.2, 0.4: 2, 0.2: 3, 0.1: 3, 0.05: 3}
    cells = [(RANDOM_CLEAN, size, 10**8 * 2**power, 1) for size in (10**7, 10**8, 10**9) for power in range(5)]
    cells += [(kept(share), 10**8, 10**8, factor) for share, factor in worth.items()]
    rng = np.random.default_rng(0)
    runs = [
        run(arm, seed, size, tokens, loss(size, factor * tokens) + rng.normal(0, 1e-4))
        for arm, size, tokens, factor in cells
        for seed in range(5)
    ]
    found = {name: one.mean for name, one in scaling_findings(runs, [*worth], (10**8, 10**8)).numbers.items()}
    assert found["levels_off_at"] == 0.2 and {name: found[name] for name in PLANTED} == pytest.approx(PLANTED, rel=0.05)
    assert [found[f"{kept(share)}.multiplier"] for share in worth] == pytest.approx([*worth.values()], rel=0.03)


def test_a_multiplier_past_the_ladder_is_a_bound_only_if_the_difference_is_beyond_noise():
    assert as_interval(Multiplier(4, None, None, "at least"), "better") == (4, 4, math.inf)
    assert as_interval(Multiplier(4, None, None, "at least"), "inconclusive") == (4, 0, math.inf)
    assert as_interval(Multiplier(1, None, None, "less than"), "worse") == (1, 0, 1)


def finite_pools(increase):
    runs = []
    for size, seed in product((10**5, 2 * 10**5, 4 * 10**5, 8 * 10**5), range(2)):
        fresh = 3 - size / 1e6 + seed / 10
        runs.append(run(FRESH, seed, size, size, fresh))
        for pool in (50, 100, 200, 400, 800):
            value = noisy(fresh * (1 + increase(6 * size**2, pool)), 1e-4, size + pool + seed)
            runs.append(run(f"{pool} documents", seed, size, size, value, **{POOL: pool}))
    return runs


def test_the_plane_law_is_recovered_and_predicts_at_the_corpuss_size():
    def planted(compute, pool):
        return 0.002 * compute**0.3 * pool**-1.1

    found = duplication_findings(finite_pools(planted), Corpus(KEff(5000, 4000, 6000), 2, 10**7), None)
    numbers = {name: one.mean for name, one in found.numbers.items()}
    assert [numbers[name] for name in ("a", "beta", "gamma")] == pytest.approx([0.002, 0.3, 1.1], rel=0.05)
    assert numbers["compute"] == pytest.approx(6e14) and "extrapolated" in found.sentences[-1]
    lost = found.numbers["loss_to_repetition"]
    assert list(lost) == pytest.approx([planted(6e14, pool) for pool in (10_000, 12_000, 8000)], rel=0.05)
    bounded = duplication_findings(finite_pools(planted), Corpus(KEff(None, 100, None), 1, 10**7), 1e12)
    assert "raise the loss by at most 5.0" in bounded.sentences[-1] and "extrapolated" not in bounded.sentences[-1]


def test_nothing_is_predicted_where_repetition_costs_nothing():
    found = duplication_findings(finite_pools(lambda *_: 0), Corpus(KEff(5000, 4000, 6000), 1, 10**7), None)
    assert "not fitted" in found.sentences[-1] and not found.numbers.keys() & {"gamma", "loss_to_repetition"}


def test_the_auc_is_scikit_learns_and_its_interval_covers_the_truth():
    rng, own = np.random.default_rng(0), np.eye(24)
    matrices = [rng.normal(size=own.shape) + own for _ in range(60)]
    found = [alignment_of(one).auc for one in matrices]
    assert found[0].mean == pytest.approx(roc_auc_score(own.ravel(), matrices[0].ravel()))
    assert np.mean([one.low < (1 + math.erf(0.5)) / 2 < one.high for one in found]) > 0.85


def test_k_eff_is_seen_to_rise_when_a_planted_pool_widens():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(2000, 64)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    narrow, again, wide = (variety_of(vectors[rng.integers(k, size=600)], np.zeros(0), 0.92) for k in (100, 100, 1000))
    assert narrow.size.estimate == pytest.approx(100, rel=0.2)
    assert [change_in_size(narrow.size, one.size) for one in (wide, again)] == ["rose", "did not change measurably"]


def write_runs(path, losses, spell=str):
    rows = (",".join(map(spell, row)) for row in zip(SIZES, TOKENS, losses, strict=True))
    return write_lines(path, ["params,tokens,loss", *rows])


def test_a_users_runs_are_fitted_with_no_home_and_without_one_that_diverged(curate, tmp_path):
    losses = noisy(loss(SIZES, TOKENS))
    losses[[7, 35]] *= 1.5, 4
    found = json.loads(
        curate("lab", "scaling", "--runs", write_runs(tmp_path / "a.csv", losses), "--format", "json").out
    )
    assert {name: found[name] for name in PLANTED} == pytest.approx(PLANTED, rel=0.05)
    assert all(found["intervals"][name][0] < value < found["intervals"][name][1] for name, value in PLANTED.items())
    assert sum("is left out" in one for one in found["sentences"]) == 2 and not curate.home.exists()
    refused = curate.attempt("lab", "scaling", "--runs", write_runs(tmp_path / "a.csv", np.full(36, 3.0)))
    assert refused.code == 1 and "cannot identify the law" in refused.err


@pytest.mark.parametrize(
    "text",
    [
        "params,tokens,loss\n1.4e9,2500000,2.345\n",
        '\ufeffMy runs\r\n\r\nname,Loss,Params,Tokens\r\na,2.345,1.4B,"2,500,000"\r\n,,,\r\n',
        "params;tokens;loss\n1,40E+09;2.500.000;2,345\n",
        "params\ttokens\tloss\n1400M\t2 500 000\t2.345\n",
    ],
)
def test_runs_are_read_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert read_runs(tmp_path / "a.csv") == [(1.4e9, 2.5e6, 2.345)]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["1,2,nan"], "record 2: loss is nan"),
        (["1,2,3", "1,-2,3"], "record 3: tokens"),
        (["1,2,"], "no loss"),
        ([], "no runs"),
    ],
)
def test_a_bad_run_is_named(tmp_path, rows, cause):
    with pytest.raises(CurationError, match=cause):
        read_runs(write_lines(tmp_path / "a.csv", ["params,tokens,loss", *rows]))


def test_each_layout_of_parallel_text_gives_the_same_pairs(tmp_path):
    pairs = [(f"day {n}", f"Tag {n}") for n in range(8)]
    layouts = {
        "a.csv": ["text,translation,language", *(f"{en},{de},de" for en, de in pairs)],
        "b.jsonl": [{"translation": {"de": de, "en": en}} for en, de in pairs],
        "c.jsonl": [{"group": en, "language": a, "text": b} for en, de in pairs for a, b in (("de", de), ("en", en))],
    }
    for name, rows in layouts.items():
        assert read_parallel(write_lines(tmp_path / name, rows)) == {"de": pairs}
    with pytest.raises(CurationError, match="needs 8 texts"):
        read_parallel(write_lines(tmp_path / "a.csv", layouts["a.csv"][:5]))


@given(st.floats(20, 1e6), st.floats(1e-9, 1e-3), st.floats(0, 1e-3), st.floats(0.01, 1))
def test_a_plan_spends_its_whole_budget(hours, trained, scored, keep):
    plan = spend(hours, trained, {"cleaning": Cost(0, 1e-8), "loss": Cost(10, scored)}, keep)
    assert sum(plan.hours.values()) == pytest.approx(hours)
    assert plan.hours["loss"] == pytest.approx(10 + scored * plan.tokens / keep)


def test_selection_is_the_better_buy_only_beyond_its_break_even():
    costs = {"cleaning": Cost(0, 1), "loss": Cost(0, 2)}
    raw, selected = (spend(1000, 9, costs, keep) for keep in (None, 0.5))
    buys = [weigh(raw, selected, Interval(middle, middle - 0.1, middle + 0.1)) for middle in (1.3, 1.55, 2)]
    assert buys[0].break_even == pytest.approx((9 + 3 / 0.5) / (9 + 1))
    assert [buy.verdict for buy in buys] == ["raw data", "inconclusive", "selection"]
    doubtful = weigh(raw, selected, Interval(1, 0, 3))
    assert best_of([buys[0], doubtful]) == doubtful and best_of(buys) == buys[2]


def test_with_no_home_the_plan_is_the_preset_and_says_so(tmp_path, monkeypatch, capsys):
    from curation_platform.cli import main

    monkeypatch.chdir(tmp_path)
    assert main(["plan", "--gpu-hours", "1,000", "--params", "1B", "--format", "json"]) == 0
    plan = json.loads(capsys.readouterr().out)
    shares = {"cleaning": 150, "influence": 80, "loss": 60, "ensemble": 100, "dedup": 30, "training": 580}
    assert plan["hours"] == pytest.approx(shares) and plan["tokens"] == pytest.approx(580 * 3600 * 400e12 / 6e9)
    assert plan["better_buy"] is None and "no measurement" in plan["extrapolations"][1] and not any(tmp_path.iterdir())
    assert "positive number" in Curate(tmp_path).attempt("plan", "--gpu-hours", "0", "--params", "1B").err
