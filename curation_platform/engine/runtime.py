"""The resources of one run."""

from collections.abc import Callable
from dataclasses import dataclass, field

from curation_platform.engine.failures import Failures
from curation_platform.engine.pool import Pool
from curation_platform.engine.tracking import Tracker
from curation_platform.home import Home, Project
from curation_platform.ingest.discovery import InputFile, SnapshotFiles
from curation_platform.ingest.s3 import mirror_objects
from curation_platform.ingest.sources import Source
from curation_platform.s3 import is_remote
from curation_platform.store.store import Store


@dataclass
class Runtime:
    """A copy made with `replace` shares what has been listed and downloaded."""

    home: Home
    project: Project
    store: Store
    pool: Pool
    tracker: Tracker
    run_id: str = ""
    report: Callable[[str, int, int], None] = lambda label, done, total: None
    _found: dict[Source, SnapshotFiles] = field(default_factory=dict)
    _copies: dict[str, str] = field(default_factory=dict)

    def find(self, source: Source) -> SnapshotFiles:
        """A source is listed once, however many snapshots it has."""
        if source not in self._found:
            self._found[source] = source.list_snapshots()
        return self._found[source]

    def files_of(self, snapshot: str) -> list[InputFile]:
        sources = self.project.snapshots.get(snapshot, {}).values()
        return [file for source in sources for file in self.find(source).get(snapshot, [])]

    def local(self, location: str) -> str:
        """Where this machine has a graph, a list or evaluation text. What is on S3 is copied to the home."""
        if is_remote(location) and location not in self._copies:
            self._copies[location] = str(mirror_objects(location, self.home.downloads))
        return self._copies.get(location) or self.project.local(location)

    @property
    def failures(self) -> Failures:
        return Failures(self.home, self.project, self.files_of)
