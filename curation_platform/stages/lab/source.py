"""A synthetic source beside natural text: as it is, selected again, and widened."""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from curation_platform.engine.worker import Worker
from curation_platform.lab.findings import Findings
from curation_platform.lab.variety import Variety, change_in_size, describe, variety_of
from curation_platform.lab.widening import METHODS, Writer, prompt_for
from curation_platform.models.hub import Pretrained
from curation_platform.models.resident import resident
from curation_platform.stages.embedder import Space, window_measure
from curation_platform.stages.evaluation_data import TOKENISED, Text
from curation_platform.stages.lab.bench import LEAST_TOKENS, Lab
from curation_platform.stages.lab.reselection import Judge, reselect
from curation_platform.stages.lab.runs import plain_run
from curation_platform.stages.lab.vectors import Meaning, matrix_of
from curation_platform.stages.proxy_model import token_ids
from curation_platform.store.manifest import Shard
from curation_platform.store.tables import Table

# Under the name of drawn text, which a purge erases.
TEXTS = Table(
    "_drawn", {"text": pl.String, "host": pl.String, "embedding": pl.List(pl.Float32), "influence": pl.Float64}
)
BARE_TEXTS = Table(TEXTS.name, {"text": pl.String})
_PROMPTS_A_TASK = 32


class Widening(NamedTuple):
    generator: Pretrained
    language: str
    documents: int  # By each method.


class Comparison:
    def __init__(
        self, lab: Lab, found: Findings, meaning: Meaning, judge: Judge, natural: pl.DataFrame, source: pl.DataFrame
    ) -> None:
        """The frames have `text`, `host` and `embedding`, in a random order."""
        self._lab, self._step, self._found, self._meaning, self._judge = lab, lab.step, found, meaning, judge
        # K_eff's bounds and the gaps depend on the number of documents, so both have the same.
        size = min(len(natural), len(source))
        self._natural, self._source = self._scored([natural.head(size), source.head(size)])

    def describe(self, name: str) -> None:
        found, source = self._found, self._source
        lengths = token_ids(self._step.store, self._lab.exam.vocabulary, source["text"]).list.len().to_list()
        # A copy has its survivor's vector.
        names = [tuple(vector) if vector else text for text, vector in source.select("text", "embedding").rows()]
        chosen = source[reselect(source["influence"].to_numpy(), names, lengths)]
        sets = {"natural": self._natural, "synthetic": source, "selected again": chosen}
        natural, self._before, again = self._varieties(list(sets.values()))
        found.sentences += [
            f"In {len(source):,} documents of each, {name} has {describe(found, 'synthetic', self._before)}; "
            f"natural text has {describe(found, 'natural', natural)}.",
            f"The {len(chosen):,} that are selected again have {describe(found, 'selected again', again)}.",
        ]
        self._train_on(sets)

    def _train_on(self, sets: dict[str, pl.DataFrame]) -> None:
        lab, store, texts = self._lab, self._step.store, {}
        for arm, rows in sets.items():
            ids = token_ids(store, lab.exam.vocabulary, rows["text"])
            for seed in lab.ground.seeds:
                shard = store.write(
                    TOKENISED, "", ids.gather(np.random.default_rng(seed).permutation(len(ids))).to_frame()
                )
                texts[arm, seed] = Text([shard], int(ids.list.len().sum()), True)
        if (least := min(text.tokens for text in texts.values())) < LEAST_TOKENS + lab.ground.recipe.context:
            self._found.sentences.append("That is too little text to train on.")
            return
        recipe = lab.recipe(least, noted=False)
        run = partial(plain_run, exam=lab.exam, recipe=recipe)
        runs = lab.train(
            "training", [partial(run, arm=arm, seed=seed, text=text) for (arm, seed), text in texts.items()]
        )
        against = partial(self._found.compare, "training", runs)
        self._found.sentences.append(
            f"On {recipe.tokens:,} tokens, the source against natural text is {against('synthetic', 'natural')}. "
            f"Selected again, against the source as it is, it is {against('selected again', 'synthetic')}."
        )

    def widen(self, widening: Widening, seed: int) -> Shard:
        """Gives the new documents, with `method` in place of `host`."""
        store, found, count = self._step.store, self._found, min(widening.documents, len(self._source))
        pairs = list(zip(self._source["text"][:count], self._natural["text"][:count], strict=True))
        prompts = [(method, prompt_for(method, *pair, widening.language)) for method in METHODS for pair in pairs]
        write = partial(_write, model=widening.generator, device=self._lab.exam.hardware.device)
        tasks = [
            partial(write, prompts=[text for _, text in prompts[at : at + _PROMPTS_A_TASK]], seed=seed + at)
            for at in range(0, len(prompts), _PROMPTS_A_TASK)
        ]
        written = self._step.map("writing", tasks)
        embedded = self._step.map(
            "embedding", [partial(_embed, texts=one, space=self._meaning.space) for one in written]
        )
        (new,) = self._scored([pl.concat(map(store.read, embedded))])
        new = new.with_columns(method=pl.Series([method for method, _ in prompts])).filter(pl.col("text") != "")
        parts = {method: new.filter(method=method) for method in METHODS} | {"all three": new}
        sets = [pl.concat([self._source, own.drop("method")]) for own in parts.values()]
        shuffled = [rows[np.random.default_rng(seed).permutation(len(rows))] for rows in sets]
        for (method, own), after in zip(parts.items(), self._varieties(shuffled), strict=True):
            found.sentences.append(
                f"With {len(own):,} more by {method}, K_eff {change_in_size(self._before.size, after.size)}: "
                f"{describe(found, f'with {method}', after)}."
            )
        return store.write(Table(TEXTS.name, {"text": pl.String, "method": pl.String}), "", new)

    def _scored(self, sets: list[pl.DataFrame]) -> list[pl.DataFrame]:
        store = self._step.store
        shards = [store.write(TEXTS, "", rows.with_columns(influence=None)) for rows in sets]
        scored = self._step.map("scoring", [partial(_score, texts=one, judge=self._judge) for one in shards])
        return list(map(store.read, scored))

    def _varieties(self, sets: list[pl.DataFrame]) -> list[Variety]:
        measure = partial(_measure, width=self._meaning.space.width, cosine=self._meaning.cosine)
        return self._step.map(
            "measuring", [partial(measure, texts=self._step.store.write(TEXTS, "", rows)) for rows in sets]
        )


def _score(worker: Worker, *, texts: Shard, judge: Judge) -> Shard:
    rows = worker.store.read(texts)
    influence = judge.influence(worker.store, rows["text"].to_list(), rows["host"].to_list())
    return worker.store.write(TEXTS, "", rows.with_columns(influence=influence))


def _measure(worker: Worker, *, texts: Shard, width: int, cosine: float) -> Variety:
    rows = worker.store.read(texts)
    return variety_of(matrix_of(rows["embedding"], width), rows["influence"].to_numpy(), cosine)


def _write(worker: Worker, *, model: Pretrained, device: str, prompts: list[str], seed: int) -> Shard:
    texts = resident(Writer, model, device).write(prompts, seed)
    return worker.store.write(BARE_TEXTS, "", pl.DataFrame({"text": texts}))


def _embed(worker: Worker, *, texts: Shard, space: Space) -> Shard:
    rows = worker.store.read(texts)
    found = window_measure("embeddings", space.embedder, most=1).compute(worker.store, rows)
    embedding = found.select(
        pl.when("legible", pl.col("embedding").list.len() > 0).then(pl.col("embedding").list.head(space.width))
    )
    return worker.store.write(TEXTS, "", rows.with_columns(embedding.to_series(), host=None, influence=None))
