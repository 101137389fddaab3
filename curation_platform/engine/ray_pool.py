"""Workers on a running Ray cluster. Each is an actor, so that it keeps its model and its GPU between tasks.

Ray places them and adds nodes for them. When one is lost, its task goes to another.
"""

import logging
import os
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from curation_platform.engine.pool import (
    USUAL,
    WORKER_ENVIRONMENT,
    WORKERS_A_GPU,
    LocalPool,
    Needs,
    default_workers,
    shared_pool,
)
from curation_platform.errors import CurationError, TransientError, first_line
from curation_platform.hashing import digest, hash_file

_TRIES = 4  # A task that has outlived this many workers is what kills them.
_PATIENCE_SECONDS = 900  # For a first worker: an autoscaler may have to boot a node.


@cache
def _code() -> str:
    package = Path(__file__).parents[1]
    paths = sorted(path for path in package.rglob("*.py") if path.parent.name not in ("assets", "resources"))
    return digest([hash_file(path) for path in paths])


class _Actor:
    def code(self) -> str:
        return _code()

    def run[T](self, call: Callable[[], T]) -> T:
        return call()


@cache
def _actor_class() -> Any:
    import ray

    return ray.remote(_Actor)


@dataclass
class _Crew:
    """The workers that were given the same resources."""

    needs: Needs
    starting: dict[Any, Any] = field(default_factory=dict)  # Actors, by the reference to their first answer.
    busy: dict[Any, tuple[Any, int]] = field(default_factory=dict)  # Each with its call's index.
    idle: list[Any] = field(default_factory=list)

    @property
    def actors(self) -> list[Any]:
        return [*self.starting.values(), *(actor for actor, _ in self.busy.values()), *self.idle]


class RayPool:
    def __init__(self, address: str, workers: int | None) -> None:
        """With no number of `workers`, there are as many as the cluster can hold at the time."""
        self._address, self._workers = address, workers
        self._crews: dict[bool, _Crew] = {}  # By whether they have GPUs.

    @property
    def here(self) -> LocalPool:
        return shared_pool(default_workers(), 0)

    @property
    def workers(self) -> int:
        return max(1, self._room(USUAL))

    def run[T](self, calls: Sequence[Callable[[], T]], needs: Needs = USUAL) -> Iterator[tuple[int, T]]:
        if calls:
            try:
                yield from self._run(calls, self._crew(needs))
            except BaseException as error:
                self.stop()
                if isinstance(error, self._ray.exceptions.RayError):
                    raise TransientError(f"the Ray cluster failed: {_last_line(error)}") from error
                raise

    def _run[T](self, calls: Sequence[Callable[[], T]], crew: _Crew) -> Iterator[tuple[int, T]]:
        ray, due, lost = self._ray, deque(range(len(calls))), Counter[int]()
        worked, counted = time.monotonic(), 0.0
        while due or crew.busy:
            if time.monotonic() > counted + 1:  # Nodes come and go.
                self._recruit(crew, len(due) + len(crew.busy))
                counted = time.monotonic()
            while due and crew.idle:
                actor, at = crew.idle.pop(), due.popleft()
                crew.busy[actor.run.remote(calls[at])] = actor, at
            if crew.busy:
                worked = time.monotonic()
            elif time.monotonic() - worked > _PATIENCE_SECONDS:
                raise CurationError(f"Ray has had no room for a worker, which needs {crew.needs}; see `ray status`")
            for answer in ray.wait([*crew.busy, *crew.starting], timeout=1)[0]:
                if answer in crew.starting:
                    self._enlist(crew, answer)
                    continue
                actor, at = crew.busy[answer]
                try:
                    result = ray.get(answer)
                except ray.exceptions.RayTaskError as error:
                    raise error.cause from error
                except ray.exceptions.RayError as error:
                    lost[at] += 1
                    if lost[at] == _TRIES:
                        raise CurationError(f"one task has lost {_TRIES} workers: {_last_line(error)}") from error
                    ray.kill(crew.busy.pop(answer)[0])
                    due.appendleft(at)
                else:
                    crew.idle.append(crew.busy.pop(answer)[0])
                    yield at, result

    def _recruit(self, crew: _Crew, tasks: int) -> None:
        if not (room := self._room(crew.needs)) and not crew.actors:
            raise CurationError(
                f"no node of the Ray cluster has {crew.needs}; if an autoscaler can add one, set `workers`"
            )
        shares = _shares(crew.needs)
        asked = {"num_cpus": shares.get("CPU", 0), "num_gpus": shares.get("GPU"), "memory": shares.get("memory")}
        for _ in range(min(room, tasks) - len(crew.actors)):
            actor = _actor_class().options(**asked, runtime_env={"env_vars": WORKER_ENVIRONMENT}).remote()
            crew.starting[actor.code.remote()] = actor

    def _enlist(self, crew: _Crew, answer: Any) -> None:
        ray = self._ray
        try:
            is_ours = ray.get(answer) == _code()
        except ray.exceptions.RayError as error:
            ray.kill(crew.starting.pop(answer))
            if isinstance(error, ray.exceptions.RayTaskError) or getattr(error, "actor_init_failed", False):
                raise CurationError(f"a Ray node cannot load curation-platform: {_last_line(error)}") from error
            return  # Its node has gone.
        if not is_ours:  # Its results would be stored under this code's fingerprints.
            raise CurationError("a Ray node has other code than this machine; install one curation-platform on all")
        crew.idle.append(crew.starting.pop(answer))

    def _crew(self, needs: Needs) -> _Crew:
        if needs.gpu in self._crews and self._crews[needs.gpu].needs != needs:
            self._dismiss(needs.gpu)
        return self._crews.setdefault(needs.gpu, _Crew(needs))

    def _room(self, needs: Needs) -> int:
        if self._workers:
            return self._workers
        nodes = (node["Resources"] for node in self._ray.nodes() if node["Alive"])
        return sum(int(min(node.get(name, 0) // share for name, share in _shares(needs).items())) for node in nodes)

    def shed_memory(self) -> None:
        """Ray ends a worker that outgrows its node, and the task goes to a new one."""

    def stop(self) -> None:
        for has_gpu in list(self._crews):
            self._dismiss(has_gpu)
        self.here.stop()

    def _dismiss(self, has_gpu: bool) -> None:
        for actor in self._crews.pop(has_gpu).actors:
            self._ray.kill(actor)

    @property
    def _ray(self) -> Any:
        return _connect(self._address)


@cache
def _connect(address: str) -> Any:
    """Only joins a cluster. One that Ray started here would probe cloud metadata addresses."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError as error:
        raise CurationError('--engine ray needs Ray; install it with `pip install ".[ray]"`') from error
    try:
        ray.init(address, ignore_reinit_error=True, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        raise CurationError(
            f"cannot join a Ray cluster at {address} ({first_line(error)}); CURATE_ENGINE=local does without one"
        ) from error
    return ray


def _shares(needs: Needs) -> dict[str, float]:
    """Workers with a GPU reserve nothing else, since the others may hold all of it."""
    return {"GPU": 1 / WORKERS_A_GPU} if needs.gpu else {"CPU": 1, "memory": needs.memory}


def _last_line(error: BaseException) -> str:
    """Ray puts the cause after its own account."""
    return str(error).strip().rpartition("\n")[2][:300]


shared_ray_pool = cache(RayPool)
