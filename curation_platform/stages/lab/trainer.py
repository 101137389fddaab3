from functools import partial

import numpy as np
import polars as pl

from curation_platform.engine.stage import Plan, Planned, Step, stage
from curation_platform.engine.worker import Worker
from curation_platform.lab.findings import Findings, LabRun
from curation_platform.models.recipe import Recipe
from curation_platform.proxy.runs import RANDOM_CLEAN
from curation_platform.stages.evaluation_data import Text
from curation_platform.stages.lab.bench import Ground, Lab, least_tokens
from curation_platform.stages.lab.runs import LONGEST_CONTEXTS, Exam
from curation_platform.stages.lab.vectors import STREAM, Meaning, matrix_of
from curation_platform.stages.proxy_model import Regime
from curation_platform.store.manifest import Output, Shard
from curation_platform.store.tables import Table

_VECTORS = Table("_drawn_vectors", {"embedding": pl.List(pl.Float32)})
_BOOST = 1.75
_POOL_FACTOR = 1.5  # So that self-choice has rows left to choose from.
_STREAM_FACTOR = 2
_COPIES = 50
# Each arm, its baseline, and how a sentence names the pair.
_COMPARISONS = {
    "curriculum": [
        ("curriculum", "shuffled epochs", "The adaptive curriculum, against plain epochs over the same text,")
    ],
    "self-choice": [("self-choice", "plain", "A self-chosen last 10%")],
    "gradient-diversity": [("gradient-diversity", "plain", "The gradient-diversity loss")],
    "rarity": [
        ("rarity", "stream", "Rarity sampling, on clean text with its own duplicates,"),
        ("rarity, planted", "stream, planted", "Rarity sampling, where planted copies are half of the stream,"),
    ],
}


@stage(version=1, partitioned=False)
def lab_trainer(plan: Plan) -> Planned:
    """Trainer options against plain training, on paired seeds and equal tokens."""
    ground, options = Ground.of(plan), plan.settings.lab.options
    meaning = Meaning.of(plan, ground.pool) if "rarity" in options else None
    return partial(_build, ground=ground, options=options, meaning=meaning)


def _build(step: Step, *, ground: Ground, options: tuple[str, ...], meaning: Meaning | None) -> Output:
    lab, found, asked = Lab(step, ground), Findings(), ground.recipe.tokens
    draws = lab.draw({RANDOM_CLEAN: int(_POOL_FACTOR * asked)})
    recipe = lab.recipe(least_tokens(draws, RANDOM_CLEAN) / _POOL_FACTOR)
    trained: set[str] = set()
    for option in options:
        if option != "rarity":
            tasks = {seed: partial(_regime_run, text=text) for seed, text in draws.texts[RANDOM_CLEAN].items()}
        elif meaning:
            stream = lab.draw_openings({"stream": _STREAM_FACTOR * asked}, queries={"stream": STREAM})
            rows = meaning.look_up(step, ground.pool, stream.picks)
            sampled = partial(_stream_run, width=meaning.space.width, cosine=meaning.cosine)
            tasks = {
                seed: partial(sampled, text=text, vectors=step.store.write(_VECTORS, "", rows.filter(seed=seed)))
                for seed, text in stream.texts["stream"].items()
            }
        else:
            found.sentences.append("Rarity sampling is not measured, since this home skips embeddings.")
            continue
        for arm, baseline, name in _COMPARISONS[option]:
            due = [one for one in (arm, baseline) if one not in trained]
            trained.update(due)
            lab.train(
                f"training with {arm}",
                [
                    partial(task, exam=lab.exam, arm=one, recipe=recipe, seed=seed)
                    for one in due
                    for seed, task in tasks.items()
                ],
            )
            found.sentences.append(f"{name} is {found.compare('options', lab.runs, arm, baseline)}.")
            if shares := [run.measures["passed_over"] for run in lab.runs if run.arm == arm and run.measures]:
                share = found.note(f"{arm}.passed_over", float(np.mean(shares)), ".1%")
                found.sentences[-1] += f" It passed over {share} of the documents."
    return lab.output(found)


def _regime_run(worker: Worker, *, exam: Exam, arm: str, recipe: Recipe, seed: int, text: Text) -> LabRun:
    from curation_platform.lab.regimes import Regimes

    ways = Regimes(recipe, exam.hardware.precision, seed)
    regimes: dict[str, Regime | None] = {
        "plain": None,
        "shuffled epochs": partial(ways.in_epochs, boost=1),
        "curriculum": partial(ways.in_epochs, boost=_BOOST),
        "self-choice": ways.self_choice,
        "gradient-diversity": ways.gradient_diversity,
    }
    documents = text.first(worker.store, int(_POOL_FACTOR * recipe.tokens))
    return exam.take(worker.store, arm, recipe, seed, documents, regimes[arm])


def _stream_run(
    worker: Worker,
    *,
    exam: Exam,
    arm: str,
    recipe: Recipe,
    seed: int,
    text: Text,
    vectors: Shard,
    width: int,
    cosine: float,
) -> LabRun:
    from curation_platform.lab.samplers import RaritySampler

    documents = text.first(worker.store, _STREAM_FACTOR * recipe.tokens, LONGEST_CONTEXTS * recipe.context)
    stream = np.arange(len(documents))
    if arm.endswith("planted"):
        stream = np.concatenate([stream, stream % max(1, len(stream) // _COPIES)])
    # No cosine reaches 2, so the baseline goes through the same order and passes over nothing.
    matrix = matrix_of(worker.store.read(vectors)["embedding"], width)[stream]
    sampler = RaritySampler(matrix, recipe.tokens, cosine if arm.startswith("rarity") else 2, seed)
    drawn, tokens = [], 0
    for item in sampler:
        drawn.append(documents[stream[item]])
        if (tokens := tokens + len(drawn[-1])) >= recipe.tokens:
            break
    run = exam.take(worker.store, arm, recipe, seed, drawn)
    return run._replace(measures={"passed_over": sampler.passed_over / (sampler.passed_over + len(drawn))})
