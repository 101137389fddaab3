"""A home: the folder that holds the store, Dagster's history, MLflow's database and what was asked for."""

import json
import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from pydantic import BaseModel, Field

from curation_platform.config import Choices, Settings, build_settings
from curation_platform.errors import CurationError
from curation_platform.ingest.datasets import Download
from curation_platform.ingest.discovery import HOME_MARKER
from curation_platform.ingest.sources import Source
from curation_platform.store.manifest import FORMAT_VERSION, Shard
from curation_platform.store.objects import FolderObjects
from curation_platform.store.store import require_format

HOME_FILE = "home.json"
ENGINE_VARIABLE = "CURATE_ENGINE"  # For a cluster that lasts one command, and so is not remembered.


class Removal(BaseModel, frozen=True):
    """A page or domain that `curate remove` keeps out."""

    entry: str
    found: Shard  # The documents that it covered at the time, with their duplicates.
    purged: bool = False


class Sampling(NamedTuple):
    """The shares that a trial home reads: of the files, and of each one's records."""

    files: float
    records: float


class Ports(BaseModel):
    """Where `curate ui` last served, so that links between its pages work."""

    dagster: int = 3000
    mlflow: int = 5001
    report: int = 3001


class Project(BaseModel):
    """What the home remembers, so that the UI works on the data and settings of the last run."""

    format_version: int = FORMAT_VERSION
    choices: Choices = Field(default_factory=dict)
    latest: list[Source] = Field(default_factory=list)
    snapshots: dict[str, dict[str, Source]] = Field(default_factory=dict)  # By snapshot, then by source.
    downloads: dict[str, Download] = Field(default_factory=dict)  # By hf:// URL.
    forgotten: set[str] = Field(default_factory=set)  # Left out until a run names their path again.
    removals: list[Removal] = Field(default_factory=list)
    sampling: Sampling | None = None

    @property
    def settings(self) -> Settings:
        engine = os.environ.get(ENGINE_VARIABLE)
        return build_settings(self.choices | ({"engine": engine} if engine else {}))

    def local(self, location: str) -> str:
        return self.downloads[location].pattern if location in self.downloads else location


def read_project(data: bytes, where: str) -> Project:
    require_format(json.loads(data).get("format_version"), where)
    return Project.model_validate_json(data)


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def locate(cls, given: str | Path | None = None) -> Home:
        return cls(Path(given or os.environ.get("CURATE_HOME") or "curation-home").expanduser().resolve())

    @property
    def catalogue(self) -> Path:
        return self.root / "catalogue.duckdb"

    @property
    def mix(self) -> Path:
        return self.root / "mix"

    @property
    def dagster(self) -> Path:
        return self.root / "dagster"

    @property
    def mlflow(self) -> Path:
        return self.root / "mlflow"

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def spill(self) -> Path:
        return self.root / "spill"

    @property
    def lock(self) -> FileLock:
        """Runs on one home take turns. The system frees the lock when its holder dies."""
        return FileLock(self.root / "run.lock", is_singleton=True)

    def create(self) -> None:
        """The mark keeps a home that lies inside a corpus from being read as part of it."""
        self.root.mkdir(parents=True, exist_ok=True)
        (self.root / HOME_MARKER).touch()

    def identity(self) -> bytes:
        """It moves with the folder."""
        FolderObjects(self.root).put_if_absent("identity", uuid.uuid4().hex.encode())
        return (self.root / "identity").read_bytes()

    def run_lock(self, run_id: str) -> FileLock:
        """A Dagster run holds it until it ends, and then deletes it."""
        return FileLock(self.root / "running" / run_id, thread_local=False)

    def project(self) -> Project:
        if (data := FolderObjects(self.root).get(HOME_FILE)) is None:
            return Project()
        return read_project(data, str(self.root))

    def started_project(self) -> Project:
        project = self.project()
        if not project.latest:
            raise CurationError(f"nothing has run in {self.root}; start with `curate run PATH`, or set --home")
        return project

    def ports(self) -> Ports:
        return Ports.model_validate_json(FolderObjects(self.root).get("ports.json") or b"{}")

    def save_ports(self, ports: Ports) -> None:
        FolderObjects(self.root).put("ports.json", ports.model_dump_json().encode())

    def save(self, project: Project) -> None:
        FolderObjects(self.root).put(HOME_FILE, project.model_dump_json(indent=2).encode())
