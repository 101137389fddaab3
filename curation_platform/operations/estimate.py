"""Predict a run from a rehearsal of it: every stage, for real, on a few hundred documents and with short training.

A stage's cost has three parts. The first snapshot pays for what is fitted once; a tiny one shows what any snapshot
costs; and a larger one what each further document does.
"""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from curation_platform.config import Choices, Settings
from curation_platform.dedup.settings import LARGE_CORPUS
from curation_platform.engine.materialise import materialise, preflight
from curation_platform.engine.runtime import Runtime
from curation_platform.engine.stage import Stage
from curation_platform.errors import CurationError
from curation_platform.ingest.sources import Source
from curation_platform.operations.survey import Survey
from curation_platform.proxy.runs import ProxyRun
from curation_platform.store.manifest import Manifest

# Documents in each. "2" only loads the model that "3" and "4" are then timed on.
_SNAPSHOTS = {"1": 140, "2": 8, "3": 8, "4": 160}
DOCUMENTS = sum(_SNAPSHOTS.values())
_CALIBRATION_TOKENS, _PROXY_TOKENS, _FITTING_SHARE = 60_000, 40_000, 0.15
_DAGSTER_SECONDS = 0.3  # A step.
_CUT_SECONDS = 1e-5  # A document. A few hundred are too few to show it.
_JOIN_SNAPSHOTS = ("proxy_runs", "selection_policy", "budget", "final_mix")


class Cost(NamedTuple):
    asset: str
    seconds: float
    disk_bytes: float
    memory_bytes: float


class _Spent(NamedTuple):
    seconds: float
    disk_bytes: float
    result: Manifest


def rehearsal_choices(settings: Settings, documents: int) -> Choices:
    proxy_tokens = min(settings.proxy.tokens, _PROXY_TOKENS)
    is_large = settings.device == "cpu" and documents > LARGE_CORPUS
    return {
        **dict.fromkeys(("store.url", "engine", "mlflow.url")),
        "embeddings.static": is_large if settings.embeddings.static == "auto" else settings.embeddings.static,
        "calibration.tokens": min(settings.calibration.tokens, _CALIBRATION_TOKENS),
        "scoring.curvature_tokens": max(1000, int(_FITTING_SHARE * settings.scoring.curvature_tokens)),
        "scoring.target_tokens": max(1000, int(_FITTING_SHARE * settings.scoring.target_tokens)),
        "proxy.tokens": proxy_tokens,
        "proxy.dev_tokens": max(1000, settings.proxy.dev_tokens * proxy_tokens // settings.proxy.tokens),
        "proxy.seeds": 2,
        "proxy.runs": 6,
        "proxy.keep": 0.5,
        "budget.keep": 0.3,
        # The sample may lack a language or topic that these name.
        **{
            f"mix.{kind}.{group}.{name}": None
            for kind in ("weights", "quotas")
            for group, own in getattr(settings.mix, kind).items()
            for name in own
        },
    }


@dataclass
class Rehearsal:
    runtime: Runtime  # Of a home that is thrown away.
    real: Settings
    survey: Survey
    workers: int  # That the real run has.
    announce: Callable[[str], None]
    _spent: dict[tuple[str, str | None], _Spent] = field(default_factory=dict)

    def costs(self, stages: list[Stage]) -> Iterator[Cost]:
        sources = self._write_snapshots()
        self.runtime.project.snapshots = {"1": sources["1"]}
        for stage in stages:
            preflight(self.runtime, stage)
        scoring = [stage for stage in stages if stage.name not in _JOIN_SNAPSHOTS]
        for stage in scoring:
            self._build(stage, "1" if stage.partitioned else None)
        self.runtime.project.snapshots = sources
        for stage in stages:
            for snapshot in _SNAPSHOTS if stage.partitioned else [None]:
                if (stage.name, snapshot) not in self._spent:
                    self._build(stage, snapshot)
        return map(self._scaled, stages)

    def _write_snapshots(self) -> dict[str, dict[str, Source]]:
        if len(rows := self.survey.sample) < DOCUMENTS:
            raise CurationError(f"the input has {len(rows)} documents, too few to estimate from; run it instead")
        found: dict[str, dict[str, Source]] = {}
        for snapshot, count in _SNAPSHOTS.items():
            own, rows = rows[:count], rows[count:]
            for at, (source, row) in enumerate(own):
                folder = Path(self.runtime.home.root, "input", snapshot, str(len(source.name)) + source.name)
                folder.mkdir(parents=True, exist_ok=True)
                # A file for each worker, so that they all work.
                with (folder / f"{at % self.runtime.pool.workers}.jsonl").open("a") as file:
                    print(json.dumps(row, default=str), file=file)
                found.setdefault(snapshot, {})[source.name] = source.model_copy(
                    update={"paths": (str(folder),), "snapshot": snapshot}
                )
        return found

    def _build(self, stage: Stage, snapshot: str | None) -> None:
        def stored() -> int:
            return sum(sum(self.runtime.store.objects.sizes(folder).values()) for folder in ("data", "measures"))

        if snapshot in (None, "1", "2"):
            self.announce(stage.name)
        before = stored()
        result = materialise(self.runtime, stage, snapshot).manifest
        self._spent[stage.name, snapshot] = _Spent(result.work.seconds, stored() - before, result)

    def _scaled(self, stage: Stage) -> Cost:
        own = {snapshot: spent for (asset, snapshot), spent in self._spent.items() if asset == stage.name}
        memory = max(spent.result.work.peak_rss_bytes for spent in own.values()) * (1 + self._speedup) / 2
        if stage.partitioned:
            seconds = self._by_document(stage, {name: own[name].seconds for name in _SNAPSHOTS}, is_disk=False)
            disk = self._by_document(stage, {name: own[name].disk_bytes for name in _SNAPSHOTS}, is_disk=True)
            seconds += _DAGSTER_SECONDS * self.survey.snapshots
        else:
            seconds, disk = self._once(stage, own[None]) + _DAGSTER_SECONDS, own[None].disk_bytes
        if stage.name == "raw_documents":  # The rehearsal reads JSON lines, whatever the input is.
            seconds = max(seconds, self.survey.reading_seconds / self.workers)
        if stage.name == "proxy_runs":
            disk *= min(self.survey.documents / DOCUMENTS, 8 * self.real.proxy.tokens / _PROXY_TOKENS)
        return Cost(stage.name, seconds, disk, memory)

    @property
    def _speedup(self) -> float:
        return self.workers / self.runtime.pool.workers

    def _by_document(self, stage: Stage, spent: dict[str, float], is_disk: bool) -> float:
        each = max(spent["4"] - spent["3"], 0.1 * spent["4"]) / (_SNAPSHOTS["4"] - _SNAPSHOTS["3"])
        once = max(spent["1"] - spent["3"] - each * _SNAPSHOTS["1"], 0)
        documents, snapshots = self.survey.documents, self.survey.snapshots
        if stage.name == "influence_scores" and not is_disk:
            once /= _FITTING_SHARE
            if documents / snapshots > self.real.scoring.distil_above:
                documents = self.real.calibration.documents
        base = max(spent["3"] - each * _SNAPSHOTS["3"], 0)
        return once + base * snapshots + each * documents / (1 if is_disk else self._speedup)

    def _once(self, stage: Stage, spent: _Spent) -> float:
        facts, real, scale = spent.result.facts, self.real, self.survey.documents / DOCUMENTS
        if training := facts.get("training_seconds"):
            # Each model trains on one half of the sample, and repeats nothing.
            half = self._spent["ensemble_scores", "1"].result.facts["tokens"] / 2 if self._is_scored else math.inf
            documents = min(self.survey.documents, real.calibration.documents)
            rehearsed = min(self.runtime.project.settings.calibration.tokens, half)
            factor = min(real.calibration.tokens, half * documents / _SNAPSHOTS["1"]) / rehearsed
            return float(spent.seconds + training * (factor - 1) / min(self.workers, len(facts["final_train_loss"])))
        if runs := facts.get("runs"):
            pool = scale * sum(self._spent["ensemble_scores", name].result.facts["tokens"] for name in _SNAPSHOTS)
            tokens = min(real.proxy.tokens, 0.9 * (real.proxy.keep or real.budget.keep) * pool)
            each = (
                min(run.finished - run.started for run in map(ProxyRun._make, runs))
                * tokens
                / facts["trainer"]["tokens"]
            )
            return float(spent.seconds + each * real.proxy.runs / min(self.workers, real.proxy.candidates))
        return spent.seconds + (_CUT_SECONDS * self.survey.documents if stage.name == "budget" else 0)

    @property
    def _is_scored(self) -> bool:
        return ("ensemble_scores", "1") in self._spent
