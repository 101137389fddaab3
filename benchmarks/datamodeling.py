"""The linear datamodeling score: do summed influences predict a text's loss after retraining on random halves?

python benchmarks/datamodeling.py corpus.jsonl
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from curation_platform.engine.pool import LocalPool, default_workers
from curation_platform.models.recipe import Recipe
from curation_platform.models.vocabulary import Vocabulary, pack

RECIPE, VOCABULARY, EPOCHS = Recipe(width=64, layers=2, context=128, tokens=0), 1024, 3


def trained_on(rows: np.ndarray):
    from curation_platform.models.small_model import LanguageModel
    from curation_platform.models.training import train

    model, random = LanguageModel(RECIPE, VOCABULARY), np.random.default_rng(0)
    train(model, np.concatenate([random.permutation(rows) for _ in range(EPOCHS)]), 8, "bf16")
    return model


def losses_after(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    from curation_platform.models.loss import Scorer

    return Scorer(trained_on(rows)).row_nats(targets)


def influences(rows: np.ndarray, targets: np.ndarray, curvature: str) -> np.ndarray:
    """One row a target. The model has seen all the rows."""
    import copy

    from curation_platform.models.loss import Scorer
    from curation_platform.scoring import ekfac
    from curation_platform.scoring.gradients import mean_gradient
    from curation_platform.scoring.influence import step_along

    model = trained_on(rows)
    base, factors, found = Scorer(copy.deepcopy(model)).row_nats(rows), ekfac.fit_curvature(model, rows, 0), []
    for target in targets:
        gradient, stepped = mean_gradient(model, target[None]), copy.deepcopy(model)
        step_along(stepped, ekfac.precondition(model, factors, gradient) if curvature == "ekfac" else gradient)
        found.append(Scorer(stepped).row_nats(rows) - base)
    return np.array(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path)
    parser.add_argument("--subsets", type=int, default=48)
    arguments = parser.parse_args()
    with arguments.input.open() as lines:
        texts = [json.loads(line)["text"][:1000] for line, _ in zip(lines, range(1000), strict=False)]
    vocabulary, curvatures = Vocabulary.train(texts, VOCABULARY), ("ekfac", "none")
    targets, rows = vocabulary.read(texts[:32], 128, 1).rows, pack(vocabulary.encode(texts[32:]), 128)[:800]
    random = np.random.default_rng(0)
    halves = np.array([random.permutation(len(rows)) % 2 for _ in range(arguments.subsets)], bool)
    calls = [partial(influences, rows, targets, curvature) for curvature in curvatures]
    calls += [partial(losses_after, rows[half], targets) for half in halves]
    results = [result for _, result in sorted(LocalPool(default_workers()).run(calls), key=lambda done: done[0])]
    for curvature, scores in zip(curvatures, results, strict=False):
        pairs = zip(scores @ halves.T, np.array(results[2:]).T, strict=True)
        found = [stats.spearmanr(predicted, -losses).statistic for predicted, losses in pairs]
        print(f"{curvature}: {np.mean(found):.3f} ± {1.96 * stats.sem(found):.3f} over {len(found)} held-out texts")
