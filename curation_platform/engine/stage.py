"""How a stage is declared, and the two views of the world that it gets.

A stage's function *plans*: given a `Plan`, it picks inputs and settings, and returns the work to do as
`partial(build, name=value, …)`. Those keywords are the fingerprint. If that is new, `build(step, …)` runs.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, partial

from duckdb import DuckDBPyConnection

from curation_platform.config import Settings
from curation_platform.engine.calls import describe, names_a_gpu
from curation_platform.engine.pool import Needs
from curation_platform.engine.runtime import Runtime
from curation_platform.engine.worker import Worker, run_task
from curation_platform.errors import NotReady
from curation_platform.hashing import digest
from curation_platform.ingest.discovery import sort_naturally
from curation_platform.store.heads import Heads
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.sql import scratch
from curation_platform.store.store import Store

# A plan can also answer with a stored result that is to stay current.
Planned = partial[Output] | Manifest


@dataclass(frozen=True)
class Stage:
    name: str
    description: str
    version: int
    partitioned: bool
    plan: Callable[[Plan], Planned]
    # Looks at the inputs and models before any stage starts, so that a mistake costs seconds.
    preflight: Callable[[Plan], object] | None
    readable_from: int  # The results of earlier versions lack something that later stages read.

    def fingerprint(self, snapshot: str | None, work: partial[Output]) -> str:
        return digest(self.name, self.version, snapshot, describe(work))


def stage(
    version: int, partitioned: bool = True, preflight: Callable[[Plan], object] | None = None, readable_from: int = 1
) -> Callable[[Callable[[Plan], Planned]], Stage]:
    """Raise `version` whenever the same inputs would give another result."""
    return lambda plan: Stage(plan.__name__, plan.__doc__ or "", version, partitioned, plan, preflight, readable_from)


def skipped(step: Step, *, why: str) -> Output:
    return Output(summary=f"skipped: {why}")


@dataclass
class _Dispatcher:
    runtime: Runtime
    stage: Stage
    snapshot: str | None
    rows_measured: Counter[str] = field(default_factory=Counter, init=False)

    @property
    def store(self) -> Store:
        return self.runtime.store

    @cached_property
    def worker(self) -> Worker:
        """Runs a task in this process."""
        return Worker(self.store, f"{self.stage.name}/{self.stage.version}")

    def map[T](
        self,
        label: str,
        tasks: Sequence[partial[T]],
        on_result: Callable[[T], None] | None = None,
        here: bool = False,
    ) -> list[T]:
        """Run `task(worker)` for each task that has never finished, and return all the results in order.

        Tasks that read files which a cluster's nodes need not have run `here`, on this machine.
        """
        recalled = self.store.each(self.worker.recall, tasks)
        results = {at: result for at, result in enumerate(recalled) if result is not None}
        due = [at for at in range(len(tasks)) if at not in results]
        if due:
            self.runtime.report(label, len(results), len(tasks))
        calls = [partial(run_task, self.store, self.worker.scope, tasks[at]) for at in due]
        pool = self.runtime.pool.here if here else self.runtime.pool
        for index, (result, measured) in pool.run(calls, Needs(gpu=bool(due) and names_a_gpu(describe(tasks[due[0]])))):
            results[due[index]] = result
            self.rows_measured += measured
            self.runtime.report(label, len(results), len(tasks))
            if on_result:
                on_result(result)
        return [results[at] for at in range(len(tasks))]

    def run[T](self, label: str, task: partial[T], here: bool = False) -> T:
        return self.map(label, [task], here=here)[0]


class Step(_Dispatcher):
    """What building may use. Settings are not among them."""

    def sql(self, **views: Sequence[Shard]) -> AbstractContextManager[DuckDBPyConnection]:
        return scratch(self.store, self.runtime.home.spill, self.runtime.pool.here.workers, views)


@dataclass
class Plan(_Dispatcher):
    """What planning may use: settings, and the current results of other stages."""

    materialise: Callable[[Stage, str | None], Manifest]
    heads: Heads

    @cached_property
    def settings(self) -> Settings:
        return self.runtime.project.settings

    @property
    def previous(self) -> Manifest | None:
        return self.heads.of(self.stage.name, self.snapshot)

    @property
    def pinned(self) -> Manifest | None:
        """The previous result, if it stays whatever its inputs. One that has lost files is made again."""
        previous = self.previous
        return previous if previous and previous.pinned and self.store.is_whole(previous) else None

    def input(self, upstream: Stage, snapshot: str | None = None) -> Manifest:
        """The upstream result, by default for this snapshot. It must agree with its own inputs."""
        snapshot = (snapshot or self.snapshot) if upstream.partitioned else None
        manifest = self._current_result(upstream.name, snapshot)
        if manifest is None or manifest.code_version < upstream.readable_from or not self.store.is_whole(manifest):
            name = f"{upstream.name} for {snapshot}" if snapshot else upstream.name
            raise NotReady(f"{name} is missing or out of date; materialise it before {self.stage.name}")
        return manifest

    def completed(self, upstream: Stage) -> list[str]:
        """The snapshots for which the upstream stage is up to date, in order. There is at least one."""
        snapshots = sort_naturally(self.runtime.project.snapshots)
        if done := [name for name in snapshots if self._current_result(upstream.name, name)]:
            return done
        raise NotReady(f"{upstream.name} is up to date for no snapshot; materialise it first")

    def expected(self, upstream: Stage) -> list[str]:
        """Every snapshot in order, but those that failed on the way to the upstream stage. There is at least one."""
        failed = {snapshot for _, snapshot in self.runtime.failures.get_active_messages()}
        snapshots = sort_naturally(self.runtime.project.snapshots)
        wanted = [name for name in snapshots if name not in failed or self._current_result(upstream.name, name)]
        return wanted or self.completed(upstream)

    def earlier(self, upstream: Stage) -> dict[str, Manifest]:
        """This stage's results for the earlier snapshots whose upstream is up to date.

        Dagster cannot order one asset's dynamic partitions, so any that are due are built here.
        """
        self.input(upstream)
        before, failed = sort_naturally(self.runtime.project.snapshots), self.runtime.failures.get_active_messages()
        return {
            name: self.materialise(self.stage, name)
            for name in before[: before.index(str(self.snapshot))]
            if (self.stage.name, name) not in failed and self._current_result(upstream.name, name)
        }

    def _current_result(self, asset: str, snapshot: str | None) -> Manifest | None:
        return self.heads.up_to_date(asset, snapshot)
