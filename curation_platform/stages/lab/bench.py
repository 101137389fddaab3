"""What the experiments share: text to train on, text to judge by, the log of their runs, and their tables.

They judge by held-out documents and by the dev text. People tune on what the lab says, so it never reads test text.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import polars as pl
from pydantic import TypeAdapter
from pydantic_core import to_json

from curation_platform.engine.calls import describe
from curation_platform.engine.stage import Plan, Step
from curation_platform.errors import CurationError
from curation_platform.hashing import digest
from curation_platform.lab.findings import HELD_OUT, TARGET, Findings, LabRun
from curation_platform.models.hardware import Hardware
from curation_platform.models.recipe import Recipe
from curation_platform.selection.policy import Policy
from curation_platform.stages.budget import budget
from curation_platform.stages.calibration import calibration
from curation_platform.stages.dedup_clusters import dedup_clusters
from curation_platform.stages.evaluation_data import Arms, Draws, Snapshot, draw_arms
from curation_platform.stages.evaluation_text import SPLITS, evaluation_text, has_target
from curation_platform.stages.lab.runs import LONGEST_CONTEXTS, Exam
from curation_platform.stages.pretrained import hardware
from curation_platform.stages.reference import Reference
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.store import Store
from curation_platform.store.tables import LAB_FINDINGS, LAB_RUNS

LEAST_TOKENS = 1000
_JUDGED_SHARE = 0.2  # Of `lab.tokens`, read of each text that judges a run. More would cost as much as short runs do.
# A short run of whole documents has a few dozen, and their luck outweighs most effects.
_SPREAD_FACTOR, _MOST_SPREAD = 5, 400_000
_FIRST_SEED = 2**30  # Apart from a search's seeds, and from an evaluation's.


class CutPool(NamedTuple):
    """A mix, and what it was chosen from."""

    cut: Manifest
    snapshots: list[Snapshot]
    clusters: list[Manifest]

    @classmethod
    def of(cls, plan: Plan) -> CutPool:
        cut = plan.input(budget)
        return cls(cut, Snapshot.under(plan, cut), [plan.input(dedup_clusters, one) for one in cut.facts["snapshots"]])

    @property
    def policy(self) -> Policy:
        return Policy(**self.cut.facts["policy"])


class Ground(NamedTuple):
    pool: CutPool
    vocabulary: str
    recipe: Recipe
    hardware: Hardware
    dev: Shard | None
    judged_tokens: int
    seeds: list[int]

    @classmethod
    def of(cls, plan: Plan, seeds: int | None = None) -> Ground:
        settings, pool, items = plan.settings, CutPool.of(plan), plan.input(evaluation_text)
        if (reference := Reference.of(calibrated := plan.input(calibration))) is None:
            raise CurationError(f"the lab needs calibration's tokenizer, which was {calibrated.summary}")
        first = _FIRST_SEED + 1000 * settings.seed
        return cls(
            pool,
            reference.vocabulary,
            settings.lab.recipe,
            hardware(plan),
            items.shards(SPLITS["dev"].name)[0] if has_target(items) else None,
            max(LEAST_TOKENS, int(_JUDGED_SHARE * settings.lab.tokens)),
            list(range(first, first + (seeds or settings.lab.seeds))),
        )

    @property
    def widths(self) -> list[int]:
        """Four model sizes. The recipe's is the second, unless it is too narrow to halve."""
        return [max(32, self.recipe.width // 64 * 32) * step for step in range(1, 5)]


class Lab:
    """One experiment under way. `others` are more pools that it will draw from."""

    def __init__(self, step: Step, ground: Ground, others: Sequence[CutPool] = ()) -> None:
        self.step, self.ground, self.runs, self._notes = step, ground, list[LabRun](), list[str]()
        self._evidence, self._barred = digest(step.stage.version, describe(ground)), list[str]()
        pools = [ground.pool, *others]
        # Sampling rows would hide a mix's repeats.
        has_repeats = any(one.policy.mix.max_repeats > 1 for one in pools)
        self._spread = 0 if has_repeats else min(_SPREAD_FACTOR * ground.recipe.tokens, _MOST_SPREAD)
        _, off_target, self.held_out, _ = self.draw({})
        self._barred = self._families(pools)
        texts = {HELD_OUT: off_target} | ({TARGET: ground.dev} if ground.dev else {})
        self.exam = Exam(ground.vocabulary, ground.hardware, texts, ground.judged_tokens, self._spread)

    def _families(self, pools: list[CutPool]) -> list[str]:
        """The held-out documents, with all that any of the pools takes for a copy of one."""
        views = {
            "copies": [shard for pool in pools for one in pool.snapshots for shard in one.copies.shards()],
            "clusters": [shard for pool in pools for one in pool.clusters for shard in one.shards()],
        }
        query = """
            with families as (
                select copies.doc_id, coalesce(clusters.cluster_id, copies.cluster_id) as family
                from copies left join clusters on clusters.doc_id = copies.cluster_id)
            select distinct doc_id from families
            semi join (from families where doc_id in (select unnest($held::text[]))) using (family)"""
        with self.step.sql(**views) as db:
            return sorted(db.sql(query, params={"held": self.held_out}).pl()["doc_id"])

    def draw(
        self, tokens: Mapping[str, int], pool: CutPool | None = None, seeds: int | None = None, **how: Any
    ) -> Draws:
        """`tokens` names the arms: an evaluation's, or those of the `policies` and `queries` that `Arms` takes."""
        ground = self.ground
        cut, snapshots, _ = pool or ground.pool
        tokens = {arm: max(count, self._spread) for arm, count in tokens.items()}
        wanted = range(ground.seeds[0], ground.seeds[0] + (seeds or len(ground.seeds)))
        return draw_arms(self.step, snapshots, cut, Arms(tokens, wanted, barred=self._barred, **how), ground.vocabulary)

    def draw_openings(self, tokens: Mapping[str, int], **how: Any) -> Draws:
        """Enough that each arm has its tokens when documents are cut to `LONGEST_CONTEXTS`, or all that it has."""
        longest, factor = LONGEST_CONTEXTS * self.ground.recipe.context, 4
        while True:
            draws = self.draw({arm: factor * count for arm, count in tokens.items()}, **how)
            if all(
                text.is_all or sum(map(len, text.first(self.step.store, tokens[arm], longest))) >= tokens[arm]
                for arm, own in draws.texts.items()
                for text in own.values()
            ):
                return draws
            factor *= 4

    def recipe(self, available: float, parts: int = 1, noted: bool = True) -> Recipe:
        """No longer than `available`, since no run repeats data unasked. Each of `parts` has whole rows."""
        asked, unit = self.ground.recipe, parts * self.ground.recipe.context
        if (tokens := int(min(asked.tokens, available)) // unit * unit) < max(
            unit, min(LEAST_TOKENS, asked.tokens - unit)
        ):
            raise CurationError(f"the corpus leaves a run {int(available):,} tokens, too few for this experiment")
        if noted and available < asked.tokens:
            self._notes.append(f"The corpus is small, so lab.tokens was {tokens:,} and not {asked.tokens:,}.")
        return replace(asked, tokens=tokens)

    def train(self, label: str, tasks: Sequence[partial[LabRun]]) -> list[LabRun]:
        return self.train_with(label, tasks, lambda run: run)

    def train_with[T](self, label: str, tasks: Sequence[partial[T]], run_in: Callable[[T], LabRun]) -> list[T]:
        """For tasks that give more than their run."""
        results = self.step.map(label, tasks)
        runs: Mapping[str, LabRun] = {
            digest(describe(task)): run_in(one) for task, one in zip(tasks, results, strict=True)
        }
        self.step.runtime.tracker.log_lab(self.step.stage.name, self._evidence, runs, self.step.runtime.run_id)
        self.runs += runs.values()
        return results

    def output(self, findings: Findings) -> Output:
        step, name = self.step, self.step.stage.name.removeprefix("lab_")
        if diverged := sum(not run.losses for run in self.runs):
            self._notes.append(f"{diverged} of {len(self.runs)} runs diverged, and are left out.")
        findings.sentences += dict.fromkeys(self._notes)
        step.runtime.tracker.log_findings(step.stage.name, self._evidence, findings, step.runtime.run_id)
        runs = [
            run._asdict() | run.losses | {"experiment": name, "seconds": run.finished - run.started}
            for run in self.runs
        ]
        numbers = [
            (name, key, *(end if math.isfinite(end) else None for end in one)) for key, one in findings.numbers.items()
        ]
        run_rows = pl.DataFrame(runs, LAB_RUNS.columns)
        number_rows = pl.DataFrame(numbers, LAB_FINDINGS.columns, orient="row")
        return Output(
            tables={
                LAB_FINDINGS.name: [step.store.write(LAB_FINDINGS, "", number_rows)],
                LAB_RUNS.name: [step.store.write(LAB_RUNS, "", run_rows)],
            },
            rows_in=len(runs),
            rows_out=len(numbers),
            summary=f"{len(runs)} runs",
            facts={
                "evidence": self._evidence,
                "said": findings.sentences,
                "findings": step.store.put_file("findings", "json", to_json(findings, inf_nan_mode="constants")),
            },
        )


def findings_of(store: Store, result: Manifest) -> Findings:
    return TypeAdapter(Findings).validate_json(store.file(result.facts["findings"]))


def least_tokens(draws: Draws, *arms: str) -> int:
    return min(text.tokens for arm in arms for text in draws.texts[arm].values())
