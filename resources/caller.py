from typing import NamedTuple

from curation_platform.engine.runtime import Runtime
from curation_platform.report.progress import Progress


class Caller(NamedTuple):
    """The command that makes a run, if any. Its runs share its store, listings and workers, and it publishes them."""

    runtime: Runtime | None = None
    progress: Progress = Progress()
