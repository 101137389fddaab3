import json
import math
import tomllib

import numpy as np
import polars as pl
import pytest
from corpus import write_lines, write_target
from scipy.stats import spearmanr
from test_reuse import assets, changes, mlflow_runs
from test_selection import PRIOR, SIGNALS, cut, make_pool

from curation_platform.engine.tracking import Tracker
from curation_platform.errors import CurationError
from curation_platform.ingest.lm_eval import read_results
from curation_platform.models.hardware import Hardware
from curation_platform.models.recipe import Recipe
from curation_platform.models.small_model import LanguageModel
from curation_platform.models.vocabulary import Vocabulary
from curation_platform.proxy.candidates import Space, changed, space_of
from curation_platform.proxy.effects import fit_effects
from curation_platform.proxy.evidence import Trial, best_of_own, standings, winner
from curation_platform.proxy.profiles import profile_of
from curation_platform.proxy.regressor import Regressor, of_shares
from curation_platform.proxy.runs import ProxyRun
from curation_platform.proxy.search import Search
from curation_platform.proxy.settings import ProxySettings
from curation_platform.selection.policy import RANDOM, Policy
from curation_platform.stages.proxy_model import train_on

OTHERS = [Policy(weights={"color": 1, "loss": n / 10}) for n in range(1, 9)]


def choose(true_losses, seed):
    rng = np.random.default_rng(seed)
    trials = [Trial(policy, s, loss + rng.normal(0, 0.01)) for policy, loss in true_losses for s in range(4)]
    return winner(standings(trials, PRIOR), PRIOR)


def test_noise_seldom_unseats_the_prior_and_a_real_gain_does():
    level = [(policy, 2.5) for policy in (PRIOR, *OTHERS)]
    assert np.mean([choose(level, seed) != PRIOR for seed in range(300)]) < 0.07
    assert np.mean([choose([*level[:-1], (OTHERS[-1], 2.45)], seed) == OTHERS[-1] for seed in range(100)]) > 0.95


def test_luck_on_the_seed_that_picked_a_finalist_is_no_evidence():
    trials = [Trial(policy, seed, 2.5 + seed / 1000) for policy in (PRIOR, RANDOM, OTHERS[0]) for seed in range(3)]
    trials[-3] = Trial(OTHERS[0], 0, 1.0)
    assert winner(standings(trials, PRIOR), PRIOR) == PRIOR


def test_a_policy_that_ever_diverged_is_never_chosen():
    trials = [Trial(PRIOR, seed, 2.5 + seed / 1000) for seed in range(4)] + [
        Trial(RANDOM, seed, 1.0) for seed in range(3)
    ]
    assert winner(standings(trials, PRIOR), PRIOR) == RANDOM
    for loss in (math.nan, -math.inf):
        assert winner(standings([*trials, Trial(RANDOM, 3, loss)], PRIOR), PRIOR) == PRIOR
    assert winner(standings([], PRIOR), PRIOR) == PRIOR
    trials += [Trial(PRIOR, 4, math.nan)]
    assert best_of_own(standings(trials, PRIOR), trials)[0] == RANDOM


def test_a_run_that_really_diverges_is_failed_in_mlflow(tmp_path, monkeypatch):
    monkeypatch.setattr(
        LanguageModel, "optimizers", lambda self: [pytest.importorskip("torch").optim.SGD(self.parameters(), 1e4)]
    )
    vocabulary = Vocabulary.train(["some text"], 300)
    ids = np.random.default_rng(0).integers(1, 200, 9000, np.int32)
    assert train_on([ids], vocabulary, Recipe(32, 1, 32, 8000), Hardware(), 0).scorer is None
    tracker = Tracker(tmp_path)
    tracker.log(
        "e",
        [ProxyRun("candidate", PRIOR, 0, None, {}, [], 1, 2), ProxyRun("x", RANDOM, 0, 2, {"../a b?": 2}, [], 3, 4)],
        {},
        "",
    )
    (failed, trial), _ = tracker.trials("e").items()
    assert tracker._client.get_run(failed).info.status == "FAILED" and math.isnan(trial.dev_bpb)


def test_proposals_reach_every_part_of_a_policy_and_only_the_signals_that_exist():
    rng = np.random.default_rng(0)
    assert all(changed(PRIOR, Space(["color"], {}), rng, 5).signals <= {"color"} for _ in range(50))
    policies = [changed(PRIOR, Space(SIGNALS, {"topic": ["0", "1"], "source": ["a", "b"]}), rng, 5) for _ in range(100)]
    parts = {name for policy in policies for name in (*policy.model_dump(exclude_defaults=True), *policy.mix.weights)}
    assert parts >= {"weights", "reserved", "loss_band", "min_vote", "central_share", "temperature", "topic", "source"}


def test_rounds_find_a_planted_truth_within_the_budget_and_say_what_mattered():
    rng, signals = np.random.default_rng(0), ["color", "loss", "rarity"]
    pool = make_pool(600, **{name: rng.uniform(0, 100, 600) for name in signals})

    def selected(policy):
        return cut(pool, policy, keep=0.2).filter("selected")

    def true_loss(policy):
        return 3 - selected(policy)["rarity"].mean() / 100

    def train(label, trials):
        return [ProxyRun(*trial, true_loss(trial[1]) + rng.normal(0, 0.005), {}, [], 0, 0) for trial in trials]

    def profile(policies):
        return [(profile_of(selected(policy), pool, signals), True) for policy in policies]

    search = Search(space_of(pool, signals), ProxySettings(runs=26, seeds=3, candidates=4), range(3), train, profile)
    search.run([])
    assert len(search.runs) <= 26
    best = winner(standings([Trial(*run[1:4]) for run in search.runs], PRIOR), PRIOR)
    first_round = min(true_loss(run.policy) for run in search.runs[:10])
    assert true_loss(best) < min(first_round - 0.05, true_loss(PRIOR) - 0.15)
    runs = [run for run in search.runs if run.seed == 0]
    found = fit_effects([search.profiles[run.policy.id] for run in runs], [run.dev_bpb for run in runs])
    assert next(iter(found.by_feature)) == "rarity" and found.by_feature["rarity"] < 0 and found.spearman > 0.8


def test_the_regressor_ranks_regmixs_held_out_runs(shared):
    def runs(split):
        shares = pl.read_csv(shared / f"truth/regmix/{split}_mixture_1m.csv", infer_schema_length=None).drop("index")
        losses = pl.read_csv(shared / f"truth/regmix/{split}_pile_loss_1m.csv")["metric/the_pile_pile_cc_val_loss"]
        return of_shares(shares.to_numpy()), losses.to_numpy()

    (features, losses), (held_out, truth), rng = runs("train"), runs("test"), np.random.default_rng(1)

    def agreement(count):
        some = rng.permutation(512)[:count]
        return spearmanr(Regressor(features[some], losses[some]).predict(held_out), truth).statistic

    whole, few = agreement(512), np.mean([agreement(32) for _ in range(50)])
    print(f"Spearman {whole:.3f} from 512 runs, {few:.3f} from 32")
    assert whole >= 0.98 and few >= 0.93


def test_a_crashed_search_resumes_and_ends_as_it_would_have(rerun, monkeypatch):
    logged, log = [], Tracker.log

    def crash_in_a_later_round(self, evidence, runs, *arguments, **named):
        log(self, evidence, runs, *arguments, **named)
        logged.extend(runs)
        if len(logged) == 8:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Tracker, "log", crash_in_a_later_round)
        assert rerun.attempt("run", "--set", "proxy.tokens=7000").code == 130
    rerun("run")
    facts = json.loads(
        max((rerun.home / "store/manifests/proxy_runs").iterdir(), key=lambda p: p.stat().st_mtime).read_text()
    )["facts"]
    assert {run.started for run in logged} <= {run[-2] for run in facts["runs"]}
    own = [run for run in mlflow_runs(rerun)[1] if run.data.tags["evidence"] == facts["evidence"]]
    assert len(own) == len(facts["runs"]) <= 11


def test_other_test_text_leaves_the_mix_byte_for_byte(rerun, tmp_path):
    def state():
        return [path.read_bytes() for path in sorted((rerun.home / "mix").iterdir())], len(mlflow_runs(rerun)[1])

    def mix_with(name):
        rerun(
            "run", "--test", write_lines(tmp_path / f"{name}.jsonl", [{"text": f"{name} {n} " * 20} for n in range(50)])
        )
        return state()

    assert state() == mix_with("one") == mix_with("other")


def test_a_policy_is_printed_edited_and_pinned_and_the_search_waits(rerun, tmp_path):
    searched, runs = rerun.mix(), len(mlflow_runs(rerun)[1])
    (path := tmp_path / "mine.toml").write_text(rerun("policy").out)
    assert "pinned: mine.toml" in rerun("run", "--policy", path).out and rerun.mix() == searched
    path.write_text("[weights]\ncolor = -1\n[mix]\nhost_cap = 0.2\n")
    built, _ = changes(rerun, "run")
    assert assets(built) == {"selection_policy", "budget", "final_mix"}
    assert rerun.value("select max(color) from ensemble_scores semi join final_mix using (doc_id)") < 60
    for text, message in (
        ("[weights]\ncolour = 1", "needs the signal colour"),
        ("min_vote = 7", "mine.toml: min_vote"),
    ):
        path.write_text(text)
        assert message in rerun.attempt("run").err
    assert (
        "`--set mix.quotas.source.kode=` takes it back"
        in rerun.attempt("run", "--policy", "dsir", "--set", "mix.quotas.source.kode=0.5").err
    )
    rerun("run", "--policy", "search", "--set", "mix.quotas.source.kode=")
    assert (rerun.mix(), len(mlflow_runs(rerun)[1])) == (searched, runs)
    prior = rerun.value("select policy_id from policies where role = 'prior'")
    assert Policy(**tomllib.loads(rerun("policy", prior[:6]).out)) == PRIOR


def harness(path, arc, **others):
    results = {
        "arc_easy": {"alias": "arc_easy", "acc,none": 0.1, "acc_norm,none": arc, "acc_norm_stderr,none": "N/A"},
        "mmlu": {"acc,none": 0.3},
        "mmlu_stem": {"acc,none": 0.9},
        "mmlu_anatomy": {"acc,none": 0.9},
        "wikitext": {"bits_per_byte,none": 1.2},
    }
    groups = {"mmlu": ["mmlu_stem"], "mmlu_stem": ["mmlu_anatomy"], "arc_easy": []}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"results": results | others, "group_subtasks": groups}, indent=2))
    return path


def test_harness_results_count_a_group_once(tmp_path):
    harness(tmp_path / "model/results_2026-01-01T00-00-00.json", 0.5)
    (tmp_path / "model/samples_arc_easy.jsonl").write_text("{}")
    assert read_results(str(tmp_path)) == (
        pytest.approx(0.6),
        {"arc_easy/acc_norm,none": 0.5, "mmlu/acc,none": 0.3},
        ["wikitext"],
    )
    squad = harness(tmp_path / "squad.json", 0.5, squadv2={"f1,none": 0.9, "best_exact,none": 50.1})
    assert read_results(str(squad)).metrics["squadv2/f1,none"] == pytest.approx(0.009)
    with pytest.raises(CurationError, match="not lm-evaluation-harness's results"):
        read_results(str(tmp_path / "model/samples_arc_easy.jsonl"))


def test_a_users_own_runs_choose_until_the_data_changes(rerun, tmp_path):
    assert "no run is logged as big" in rerun.attempt("run", "--policy", "best:big").err
    rerun("log", "big", "--policy", "prior", "--lm-eval", harness(tmp_path / "r.json", 0.1))
    for policy, accuracy in (("dsir", 0.4), ("loss-band", 0.6), ("vote", 0.5)):
        rerun("log", "big", "--policy", policy, "--lm-eval", harness(tmp_path / "r.json", accuracy))
    assert "log it under another name" in rerun.attempt("log", "big", "--loss", "2").err
    assert "loss band 30–95 (the best of 4 in your runs big; too few seeds" in rerun("run", "--policy", "best:big").out
    refused = rerun.attempt("run", "--target", write_target(tmp_path / "other.jsonl", "other"))
    assert "the data has changed" in refused.err
