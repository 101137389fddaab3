"""One run of an experiment, in a worker."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from curation_platform.engine.worker import Worker
from curation_platform.lab.findings import LabRun
from curation_platform.models.hardware import Hardware
from curation_platform.models.recipe import Recipe
from curation_platform.models.vocabulary import Ids
from curation_platform.stages.evaluation_data import Text
from curation_platform.stages.proxy_model import Regime, bits_per_byte, losses_by_task, train_on
from curation_platform.stages.reference import load_vocabulary
from curation_platform.store.manifest import Shard
from curation_platform.store.store import Store

# Where documents repeat, each is cut to this many contexts, or the luck of drawing one book would decide a run.
LONGEST_CONTEXTS = 4


@dataclass(frozen=True)
class Exam:
    """What all of an experiment's runs share."""

    vocabulary: str
    hardware: Hardware
    texts: dict[str, Shard]
    tokens: int  # That are read of each.
    spread: int  # A shorter plain run samples its rows from this many tokens.

    def take(
        self, store: Store, arm: str, recipe: Recipe, seed: int, documents: Iterable[Ids], regime: Regime | None = None
    ) -> LabRun:
        vocabulary, started = load_vocabulary(store, self.vocabulary), time.time()
        scorer, curve, parameters = train_on(documents, vocabulary, recipe, self.hardware, seed, regime)
        losses = {
            name: bits_per_byte(
                losses_by_task(scorer, vocabulary, recipe.context, store.read(items), self.tokens).values()
            )
            for name, items in self.texts.items()
            if scorer
        }
        return LabRun(arm, seed, parameters, recipe.tokens, losses, {}, curve, started, time.time())


def plain_run(worker: Worker, *, exam: Exam, arm: str, recipe: Recipe, seed: int, text: Text) -> LabRun:
    return exam.take(worker.store, arm, recipe, seed, text.first(worker.store, max(recipe.tokens, exam.spread)))
