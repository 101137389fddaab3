"""A run's progress and time left, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from curation_platform.config import Settings
from curation_platform.dedup.settings import LARGE_CORPUS
from curation_platform.models.recipe import ARCHITECTURES
from curation_platform.report.tables import printable
from curation_platform.store.manifest import Manifest

_LOG_EVERY_SECONDS = 20


class Progress:
    """Shows nothing. In the Dagster UI, the run's own log has the progress."""

    def start(self, asset: str, snapshot: str | None) -> None: ...

    def advance(self, label: str, done: int, total: int) -> None: ...

    def finish(self, manifest: Manifest, reused: bool) -> None: ...

    def warn(self, message: str) -> None: ...


def expected_seconds(asset: str, settings: Settings, documents: int) -> float:
    """A first guess for two CPU cores. The run's own pace corrects it."""
    reference, proxy = settings.calibration, settings.proxy
    targeted = bool(settings.targets)
    windows = 10 if settings.scoring.windows == "all" else settings.scoring.windows
    forward = documents * windows * reference.context * reference.width / 1.8e7
    passes = [1 if name in ARCHITECTURES else 100 for name in settings.scoring.models]
    trained = (1 + reference.voter_share * (len(passes) - 1)) * settings.needs_calibration
    proxies = proxy.tokens * proxy.width / 7e6
    static = settings.embeddings.static
    is_static = documents > LARGE_CORPUS if static == "auto" else static
    guesses = {
        "embeddings": documents * (1e-4 if is_static else 7e-3) * ("embeddings" not in settings.skip),
        "calibration": min(reference.tokens, 1000 * documents) * reference.width * trained / 4e6,
        "loss_scores": sum(passes) * forward * ("loss" not in settings.skip),
        "influence_scores": 3 * passes[0] * forward * (targeted and "influence" not in settings.skip),
        "proxy_runs": proxy.runs
        * proxies
        * (targeted and "search" not in settings.skip and settings.policy == "search"),
        "evaluation": (5 + len(settings.evaluation.arms) + 2 * settings.evaluation.ladder)
        * settings.evaluation.seeds
        * proxies,
        "host_graph": 0.0,
    }
    return 0.3 + guesses.get(asset, documents * 4e-4)


def duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class ConsoleProgress(Progress):
    """A line for each finished step. A terminal also gets a live line; a log gets one now and then."""

    def __init__(self, steps: list[tuple[str, str | None]], guess: Callable[[str, int], float] | None) -> None:
        self.built = 0
        self._due, self._guess, self._total = list(steps), guess, len(steps)
        self._documents: dict[str | None, int] = {}
        self._spent = self._guessed = 20.0  # So that the first short steps do not set the pace.
        self._step: tuple[str, str | None] | None = None
        self._doing = "checking inputs and models"
        self._started = self._logged = time.monotonic()
        self._name_width = max(len(_name(*step)) for step in steps)
        self._console = Console(file=sys.stderr, soft_wrap=True)

    @contextmanager
    def live(self) -> Iterator[None]:
        if not self._console.is_terminal:
            yield
            return
        with Live(console=self._console, transient=True, get_renderable=self._status, redirect_stdout=False):
            yield

    def start(self, asset: str, snapshot: str | None) -> None:
        self._step, self._doing = (asset, snapshot), ""
        self._started = self._logged = time.monotonic()

    def advance(self, label: str, done: int, total: int) -> None:
        self._doing = f"{label} {done}/{total}"
        if not self._console.is_terminal and time.monotonic() - self._logged > _LOG_EVERY_SECONDS:
            self._logged = time.monotonic()
            self._console.print(self._status())

    def finish(self, manifest: Manifest, reused: bool) -> None:
        step, seconds = (manifest.asset, manifest.snapshot), time.monotonic() - self._started
        self._due.remove(step)
        if manifest.asset == "raw_documents":
            self._documents[manifest.snapshot] = manifest.rows_out
        if not reused:
            self.built += 1
            self._spent += seconds
            self._guessed += self._expected(*step)
        took = "reused" if reused else duration(seconds)
        left = "" if reused or self._console.is_terminal else self._time_left()
        self._console.print(Text(printable(f"{_name(*step):{self._name_width}} {took:>8}  {manifest.summary}{left}")))
        self._step, self._doing = None, ""

    def warn(self, message: str) -> None:
        self._console.print(Text(printable(f"warning: {message}"), "yellow"))

    def _expected(self, asset: str, snapshot: str | None) -> float:
        return self._guess(asset, self._documents.get(snapshot, sum(self._documents.values()))) if self._guess else 0

    def _time_left(self) -> str:
        due, step = list(self._due), self._step
        if not (due and self._guess) or any(asset == "raw_documents" for asset, _ in due):
            return ""
        pace = self._spent / self._guessed
        left = pace * sum(self._expected(*one) for one in due)
        if step in due and step:
            left -= min(time.monotonic() - self._started, 0.9 * pace * self._expected(*step))
        return f"  [about {duration(left)} left]"

    def _status(self) -> Text:
        step = _name(*self._step) if self._step else ""
        done = self._total - len(self._due)
        return Text(printable(f"  {done}/{self._total} {step} {self._doing}{self._time_left()}"), "cyan")


def _name(asset: str, snapshot: str | None) -> str:
    return f"{asset} {snapshot}" if snapshot else asset
