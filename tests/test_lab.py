"""Each experiment once, at a tiny size, on a corpus whose target wants one of its two topics."""

import json
import time
from pathlib import Path

import pytest
import torch
from corpus import article, write_lines
from test_reuse import mlflow_runs

from curation_platform.commands.instance import dagster_instance
from curation_platform.engine.tracking import Tracker
from curation_platform.home import Home
from curation_platform.models.vocabulary import Vocabulary
from curation_platform.repository import definitions

SIZE = {"width": 32, "layers": 1, "context": 32, "tokens": 1280, "seeds": 2, "grid_seeds": 1, "documents": 8}


def options(**changed):
    return [part for name, value in (SIZE | changed).items() for part in ("--set", f"lab.{name}={value}")]


def lab(curate, *arguments, **changed):
    found = json.loads(curate("lab", *arguments, *options(**changed), "--format", "json").out)
    assert Path(found["files"][0]).read_bytes().startswith(b"\x89PNG") and found["sentences"]
    return found


def logged(curate, experiment):
    from mlflow import MlflowClient

    client = MlflowClient(Tracker(Home(curate.home).mlflow).uri)
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id], "tags.arm != ''")


@pytest.fixture
def published(tmp_path):
    """A GPT-2 with random weights."""
    from tokenizers import Tokenizer, decoders
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

    tokenizer = Tokenizer.from_str(Vocabulary.train([article(0, lines=20)], 400).definition)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>")
    ends = dict.fromkeys(("bos_token_id", "eos_token_id"), tokenizer.eos_token_id)
    torch.manual_seed(0)
    model = GPT2LMHeadModel(
        GPT2Config(vocab_size=len(tokenizer), n_positions=32, n_embd=16, n_layer=1, n_head=1, **ends)
    )
    for part in (tokenizer, model):
        part.save_pretrained(tmp_path / "gpt")
    return tmp_path / "gpt"


def test_scaling_finds_the_planted_gain_and_the_plan_uses_it(rerun):
    found = lab(rerun, "scaling")
    assert found["keep 0.2.difference"] < min(found["keep 0.8.difference"], 0) and found["keep 0.2.multiplier"] > 2
    assert rerun.value("select count(distinct (parameters, tokens)) from lab_runs where arm = 'random_clean'") == 20
    plan = json.loads(rerun("plan", "--gpu-hours", 100, "--params", "1e9", "--format", "json").out)
    assert plan["basis"] == "measured" and sum(plan["hours"].values()) == pytest.approx(100) and plan["better_buy"]
    marks = " ".join(plan["extrapolations"])
    assert all(one in marks for one in ("TFLOP/s", "no GPU", "with the corpus", "the parameters", "the tokens"))


def test_duplication_is_a_dagster_job_and_small_pools_cost_more(rerun):
    job = definitions(home := Home(rerun.home)).resolve_job_def("lab_duplication_job")
    with dagster_instance(home) as instance:
        result = job.execute_in_process({"resources": {"settings": {"config": {"lab": SIZE}}}}, instance)
    (shown,) = (event.metadata for event in result.asset_materializations_for_node("lab_duplication"))
    assert "image/png" in shown["frac_inc_plot"].value and "/runs/" in shown["mlflow"].url
    largest = "select held_out_bpb from lab_runs qualify tokens = max(tokens) over ()"
    fresh, smallest, *_, widest = (loss for (loss,) in rerun.rows(largest))
    assert smallest > max(fresh, widest) and len(logged(rerun, "lab_duplication")) == rerun.value(
        "select count(*) from lab_runs"
    )


def test_an_ablation_measures_a_setting_and_leaves_the_home_as_it_was(rerun):
    before, searched = (rerun.mix(), Home(rerun.home).project()), len(mlflow_runs(rerun)[1])
    for given, cause in (("workers=3", "no part"), ("dedup.jacard=0.5", "dedup.jaccard"), ("seed", "seed=VALUE")):
        assert cause in rerun.attempt("lab", "ablate", given).err
    found = lab(rerun, "ablate", "budget.keep=0.9", "mix.max_repeats=2", "proxy.seeds=3")
    assert found["budget.keep=0.9.target_bpb"] > 0 and found["budget.keep=0.9.entered"] > 100
    assert found["budget.keep=0.9.left"] == 0 and "exactly 0" in found["sentences"][1]
    assert (rerun.mix(), Home(rerun.home).project()) == before and len(mlflow_runs(rerun)[1]) == searched
    assert "Built 0 of" in rerun("run", "--set", "proxy.seeds=3", "--until", "proxy_runs").err
    assert "2" in {run.data.params["seed"] for run in mlflow_runs(rerun)[1]}


def test_trainer_options_resume_and_are_logged_once(rerun, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Tracker, "log_lab", interrupt)
        assert rerun.attempt("lab", "trainer", *options()).code == 130
    stopped, found = 1000 * time.time(), lab(rerun, "trainer")
    runs = logged(rerun, "lab_trainer")
    assert {run.data.tags["arm"] for run in runs if run.info.end_time < stopped} == {"curriculum", "shuffled epochs"}
    assert len(runs) == 18 and {run.data.params["tokens"] for run in runs} == {"1280"}
    assert found["rarity, planted.held_out_bpb"] < 0 and found["rarity, planted.passed_over"] > 0.2


def test_alignment_tells_a_true_translation_from_a_false_one(rerun, published, tmp_path):
    texts = [article(n)[:80] for n in range(8)]
    languages = {"same": texts, "unrelated": [article(n + 50)[:80] for n in range(8)]}
    rows = [
        {"text": text, "translation": other, "language": name}
        for name, others in languages.items()
        for text, other in zip(texts, others, strict=True)
    ]
    found = lab(rerun, "alignment", "--parallel", write_lines(tmp_path / "a.jsonl", rows), "--model", published)
    same, unrelated = ([value for name, value in found.items() if f"{one}: auc" in name] for one in languages)
    assert same == [1] * 13 and max(unrelated) < 0.85


def test_with_no_target_a_narrow_synthetic_source_is_measured_selected_and_widened(rerun, published, tmp_path):
    assert "no synthetic source" in rerun.attempt("lab", "synthetic", "--widen", published).err
    source = write_lines(tmp_path / "a.jsonl", [{"text": article(900 + n % 6, "wanted")} for n in range(60)])
    rerun("run", "--source", f"made={source}:synthetic", "--set", "targets=")
    found = lab(rerun, "synthetic", "--widen", published, "--generations", 1, tokens=2560)
    assert found["synthetic.k_eff"] == pytest.approx(6, rel=0.4) and found["natural.k_eff at least"] > 100
    assert found["synthetic.influence"] < found["natural.influence"]  # Most natural text has the other topic.
    assert found["collapse.unselected.held_out_bpb"] > 0 and "generation 1, selected.held_out_bpb" in found
    widened = [json.loads(line) for line in Path(found["files"][-1]).read_text().splitlines()]
    assert len(widened) == 24 and {row["method"] for row in widened} == {"templates", "translation", "perturbation"}
    assert abs(lab(rerun, "trainer", "self-choice")["self-choice.held_out_bpb"]) < 0.1
    rerun("remove", "https://www.site1.example/1", "--purge")
    assert rerun.rows("select distinct experiment from lab_runs") == [("trainer",)]
    assert not list((rerun.home / "store/data").glob("_drawn/*"))
