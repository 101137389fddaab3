"""Find the snapshots that have appeared under the last run's paths."""

import time
from typing import NamedTuple

from curation_platform.engine.runtime import Runtime
from curation_platform.errors import CurationError, first_line
from curation_platform.ingest.discovery import InputFile, has_files
from curation_platform.ingest.formats import get_format_suffix
from curation_platform.ingest.sources import Source


class NewSnapshot(NamedTuple):
    snapshot: str
    source: Source
    wait_reason: str | None  # Why it cannot be registered yet.

    def __str__(self) -> str:
        return f"{self.snapshot} waits: {self.wait_reason}" if self.wait_reason else f"{self.snapshot} is new"


def get_wait_reason(runtime: Runtime, files: list[InputFile]) -> str | None:
    """Return why `files` cannot be read yet, or None."""
    # A download has a temporary suffix until it is complete.
    if unknown_names := [file.name for file in files if get_format_suffix(file.path.name) is None]:
        return f"{unknown_names[0]} is in no known format"
    try:
        ages = [abs(time.time() - file.stat()[1]) for file in files]
    except OSError as error:
        return f"cannot read {error.filename}: {error.strerror}"
    quiet_seconds = runtime.project.settings.watch.quiet_seconds
    return "its files are still changing" if any(age < quiet_seconds for age in ages) else None


def find_new_snapshots(runtime: Runtime) -> list[NewSnapshot]:
    project, new_snapshots = runtime.project, []
    for latest in project.latest:
        try:
            # A directory is often deleted once it has been read.
            source = latest.model_copy(update={"paths": tuple(filter(has_files, latest.paths))})
            listing = runtime.find(source)
        except (CurationError, OSError) as error:
            new_snapshots.append(NewSnapshot(f"the source {latest.name}", latest, first_line(error)))
            continue
        new_snapshots += (
            NewSnapshot(snapshot, source, get_wait_reason(runtime, files))
            for snapshot, files in listing.items()
            if snapshot not in project.forgotten and source.name not in project.snapshots.get(snapshot, {})
        )
    return new_snapshots


def register_new_snapshots(runtime: Runtime) -> list[NewSnapshot]:
    """Add the new snapshots that are ready to the home, whose lock the caller holds. Return all new snapshots."""
    new_snapshots = find_new_snapshots(runtime)
    if ready := [candidate for candidate in new_snapshots if candidate.wait_reason is None]:
        for snapshot, source, _ in ready:
            runtime.project.snapshots.setdefault(snapshot, {})[source.name] = source
        runtime.home.save(runtime.project)
    return new_snapshots
