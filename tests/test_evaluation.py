import math

import numpy as np
import pytest
import torch
from corpus import article, write_lines
from scipy.stats import ttest_rel

from curation_platform.ingest.benchmarks import question_in
from curation_platform.models.choices import likeliest
from curation_platform.models.loss import Scorer
from curation_platform.models.recipe import Recipe
from curation_platform.models.small_model import LanguageModel
from curation_platform.models.vocabulary import Vocabulary
from curation_platform.proxy.capabilities import capability_of
from curation_platform.proxy.comparison import paired, token_multiplier


def test_a_paired_interval_equals_scipys_and_is_inconclusive_when_it_holds_0():
    one, other = np.random.default_rng(0).normal(2, 0.1, (2, 5))
    found = paired(dict(enumerate(one)), dict(enumerate(other)) | {9: 0.0})
    assert found[1:] == pytest.approx(tuple(ttest_rel(one, other).confidence_interval()))
    verdicts = [paired(dict(enumerate(one + shift)), dict(enumerate(other))).verdict for shift in (-1, 0, 1)]
    assert verdicts == ["better", "inconclusive", "worse"]


def test_the_multiplier_recovers_a_planted_one_and_never_extrapolates():
    def losses(factor):
        return {seed: 3 - 0.1 * math.log2(factor) + seed / 100 for seed in range(5)}

    ladder = {factor: losses(factor) for factor in (1, 2, 4, 8)}
    assert token_multiplier(losses(3), ladder)[:3] == pytest.approx([3] * 3)
    assert token_multiplier(losses(20), ladder) == (8, None, None, "at least")
    assert token_multiplier(losses(0.5), ladder) == (1, None, None, "less than")
    rng = np.random.default_rng(0)
    found = [
        token_multiplier({s: loss + rng.normal(0, 0.02) for s, loss in losses(3).items()}, ladder) for _ in range(300)
    ]
    assert np.mean([one.low < 3 < one.high for one in found]) == pytest.approx(0.95, abs=0.04)


def test_capabilities_go_by_whole_words_unless_given():
    tasks = ["arc_easy", "mine/piqa", "lambada_openai", "bigbench_dyck_languages", "research", "notes"]
    found = [capability_of(task, {"notes": "knowledge"}) for task in tasks]
    assert found == ["knowledge", "commonsense", "language", "symbolic", "other", "knowledge"]


def test_the_likeliest_choice_is_that_of_a_plain_forward_pass():
    vocabulary = Vocabulary.train([article(0)], 400)
    model, words = LanguageModel(Recipe(32, 1, 48, 0), vocabulary.size), article(1).split()
    with torch.no_grad():
        for value in model.parameters():
            value.normal_(0, 0.3)
    rows = [{"query": " ".join(words[n : n + n % 30]), "choices": words[n + 1 : n + 4], "gold": 0} for n in range(40)]
    rows += [{"context_options": words[n : n + 2], "continuation": words[n + 5], "gold": 0} for n in range(20)]
    questions = [question_in(row).choices for row in rows]

    def loss(prompt, answer):
        before, own = vocabulary.encode([prompt, f" {answer}"])
        ids = torch.tensor([[0, *np.r_[before, own][-48:]]])
        odds = model.logits(model(ids[:, :-1]))[0].log_softmax(-1).gather(1, ids[0, 1:, None])
        return -odds[-len(own) :].sum().item() / len(f" {answer}".encode())

    expected = [np.argmin([loss(*choice) for choice in choices]) for choices in questions]
    assert likeliest(Scorer(model), vocabulary, 48, questions) == expected


def test_the_mix_beats_random_on_the_planted_topic_and_reversed_it_loses(rerun):
    searched = rerun.mix()
    outcome = rerun("evaluate", "--arm", "central,peripheral")
    assert rerun.mix() == searched
    arms = ["random", "random_clean", "dsir", "selected", "reversed", "central", "peripheral"]
    by_arm = rerun.rows("""select arm, list(seed order by seed), list(distinct tokens) from evaluation
                           where arm not like '%language' group by arm""")
    assert {row[0] for row in by_arm} == set(arms) and all(row[1:] == by_arm[0][1:] for row in by_arm)
    assert len({seed % 2**32 for seed in by_arm[0][1]} - {0, 1}) == 3 and len(by_arm[0][2]) == 1
    verdicts = dict(
        rerun.rows("""select arm, verdict from evaluation_differences
                                  where name = 'target' and scope = 'all' and baseline = 'selected'""")
    )
    assert (verdicts["random_clean"], verdicts["reversed"]) == ("worse", "worse")
    off_target = dict(rerun.rows("select arm, bits_per_byte from evaluation_summary where name = 'off_target'"))
    assert off_target["selected"] > off_target["random_clean"]
    assert rerun.value("select multiplier from token_multipliers where arm = 'selected'") > 1
    assert any(line.split()[:2] == ["central", "peripheral"] for line in outcome.out.splitlines())
    assert "No accuracy" in outcome.out and "warning: the mix" not in outcome.err
    assert "Built 0 of" in rerun("evaluate").err


def test_accuracy_on_a_named_test_set_and_one_too_small_to_use(rerun, tmp_path):
    def questions(count):
        texts = (article(9000 + n).split() for n in range(count))
        rows = [{"query": " ".join(words[:9]), "choices": ["zqxjkv", words[9]], "gold": 1} for words in texts]
        return write_lines(tmp_path / "piqa.jsonl", rows)

    options = (
        "--policy",
        "random",
        "--seeds",
        "2",
        "--set",
        "evaluation.ladder=0",
        "--set",
        "evaluation.accuracy_from=0",
    )
    assert "of the 2,000 needed" in rerun.attempt("evaluate", "--test", questions(3), *options).err
    assert "chance" in rerun("evaluate", "--test", questions(60), *options).out
    ((capability, questions, chance, accuracy),) = rerun.rows("""
        select capability, questions, chance, avg(accuracy) from evaluation_tasks
        where arm = 'selected' group by all""")
    assert (capability, questions, chance) == ("commonsense", 60, 0.5) and accuracy > 0.9
