"""Generations of a small model, each trained only on what the one before it wrote."""

from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from curation_platform.engine.worker import Worker
from curation_platform.lab.findings import HELD_OUT, TEXTS, Curves, Findings, LabRun, by_seed, with_margins
from curation_platform.models.recipe import Recipe
from curation_platform.models.vocabulary import Ids, pack
from curation_platform.proxy.comparison import paired
from curation_platform.proxy.runs import Curve
from curation_platform.stages.evaluation_data import Text
from curation_platform.stages.lab.bench import Lab
from curation_platform.stages.lab.reselection import KEPT_SHARE, Judge, reselect
from curation_platform.stages.lab.runs import Exam
from curation_platform.stages.reference import load_vocabulary
from curation_platform.store.store import Store

if TYPE_CHECKING:
    from curation_platform.models.causal import CausalModel

_FIRST = "generation 0"
_LINES = ("unselected", "selected")
_VARIETY = "distinct_pairs"


class Generation(NamedTuple):
    run: LabRun
    weights: str


def measure_collapse(
    lab: Lab, found: Findings, recipe: Recipe, natural: dict[int, Text], judge: Judge, count: int
) -> None:
    tasks = [partial(_ancestor, exam=lab.exam, recipe=recipe, seed=seed, text=text) for seed, text in natural.items()]
    first = lab.train_with("training on natural text", tasks, lambda one: one.run)
    parents = [(line, one) for line in reversed(_LINES) for one in first]
    for number in range(1, count + 1):
        parents = [(line, one) for line, one in parents if one.run.losses]
        tasks = [
            partial(
                _descendant,
                exam=lab.exam,
                recipe=recipe,
                arm=_arm(line, number),
                seed=one.run.seed,
                number=number,
                parent=one.weights,
                judge=judge if line == "selected" else None,
            )
            for line, one in parents
        ]
        children = lab.train_with(f"generation {number}", tasks, lambda one: one.run)
        parents = [(line, child) for (line, _), child in zip(parents, children, strict=True)]
    _describe(found, lab.runs, count)


def _arm(line: str, number: int) -> str:
    return f"generation {number}, {line}" if number else _FIRST


def _describe(found: Findings, runs: list[LabRun], count: int) -> None:
    for text, name in TEXTS.items():
        losses = {line: [by_seed(runs, _arm(line, at), text) for at in range(count + 1)] for line in _LINES}
        if rises := [(line, rise) for line, own in losses.items() if (rise := paired(own[-1], own[0]))]:
            said = (f"{found.note(f'collapse.{line}.{text}', rise, '+.3f')} if {line}" for line, rise in rises)
            found.sentences.append(f"By generation {count}, bits per byte on {name} change by {', and '.join(said)}.")
            series = [
                with_margins(line, {at: rise for at, one in enumerate(own) if (rise := paired(one, own[0]))})
                for line, own in losses.items()
            ]
            found.curves["collapse" if text == HELD_OUT else "collapse-target"] = Curves(
                "generation", f"rise in bits per byte on {name}", series, log_x=False
            )
    plain, chosen = (_arm(line, count) for line in _LINES)
    found.sentences.append(f"In the last generation, selecting is {found.compare('selecting', runs, chosen, plain)}.")
    shares = [
        f"{found.note(f'{arm}.{_VARIETY}', fmean(own), '.1%')} in {arm}"
        for arm in (_FIRST, plain, chosen)
        if (own := [run.measures[_VARIETY] for run in runs if run.arm == arm])
    ]
    found.sentences.append(f"Of the token pairs that a model trains on, the distinct ones are {'; '.join(shares)}.")


def _ancestor(worker: Worker, *, exam: Exam, recipe: Recipe, seed: int, text: Text) -> Generation:
    return _train(worker.store, exam, _FIRST, recipe, seed, text.first(worker.store, recipe.tokens))


def _descendant(
    worker: Worker, *, exam: Exam, recipe: Recipe, arm: str, seed: int, number: int, parent: str, judge: Judge | None
) -> Generation:
    from curation_platform.lab.generation import sample
    from curation_platform.models.inference import freeze
    from curation_platform.models.small_model import LanguageModel

    store, rows = worker.store, recipe.tokens // recipe.context
    freeze(model := LanguageModel.from_bytes(store.file(parent), recipe, exam.hardware.device))
    written = list(sample(model, round(rows / KEPT_SHARE) if judge else rows, recipe.context, 1000 * seed + number))
    if judge:
        texts = list(map(load_vocabulary(store, exam.vocabulary).decode, written))
        chosen = reselect(judge.influence(store, texts), texts, list(map(len, written)))
        # A model that has collapsed writes too few distinct texts, and they repeat.
        written = [written[at] for at in np.resize(chosen, rows)]
    return _train(store, exam, arm, recipe, seed, written)


def _train(store: Store, exam: Exam, arm: str, recipe: Recipe, seed: int, documents: list[Ids]) -> Generation:
    from curation_platform.lab.regimes import Regimes

    weights = []

    def regime(model: CausalModel, rows: Ids) -> Curve:
        return Regimes(recipe, exam.hardware.precision, seed).watched(
            model, rows, [1], lambda _: weights.append(store.put_file("weights", "safetensors", model.to_bytes()))
        )

    run = exam.take(store, arm, recipe, seed, documents, regime)
    ids = pack(documents, recipe.context)[: recipe.tokens // recipe.context].astype(np.int64)
    pairs = (ids[:, :-1] << 32) + ids[:, 1:]
    return Generation(run._replace(measures={_VARIETY: len(np.unique(pairs)) / pairs.size}), "".join(weights))
