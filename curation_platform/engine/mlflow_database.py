"""The connection to a home's MLflow database, or to a server: making runs and finding them."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from filelock import FileLock

from curation_platform.config import MlflowSettings
from curation_platform.errors import TransientError, first_line
from curation_platform.home import Home
from curation_platform.proxy.runs import Curve
from curation_platform.store.spill import spill_folder

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_OPEN_AS_TRAINING = {"mlflow.experimentKind": "custom_model_development"}


class Entry(NamedTuple):
    name: str
    tags: Mapping[str, str]
    params: Mapping[str, object]
    metrics: Mapping[str, float | None]  # None marks the run as failed.
    curve: Curve
    started: float
    finished: float


class MlflowDatabase:
    def __init__(self, folder: Path, server: MlflowSettings | None = None) -> None:
        self._folder, self._ports, self._server = folder, Home(folder.parent).ports(), server and server.url
        self.uri = self._server or _sqlite(folder / "mlflow.db")
        self.artifacts = folder / "artifacts"
        self.pages = (
            (server and server.browser_url) or self._server or f"http://127.0.0.1:{self._ports.mlflow}"
        ).rstrip("/")
        self._experiments: dict[str, str] = {}

    @cached_property
    def _client(self) -> MlflowClient:
        import logging

        from mlflow import MlflowClient

        logging.getLogger("mlflow").setLevel(logging.WARNING)
        self._folder.mkdir(parents=True, exist_ok=True)
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # Its own seven take four minutes.
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        # Tables that two processes create at once, or one that is killed, are a broken database.
        with FileLock(self._folder / ".lock"):
            if not (self._server or (self._folder / "mlflow.db").exists()):
                with spill_folder(self._folder / "new") as folder:
                    MlflowClient(_sqlite(folder / "mlflow.db"))
                    (folder / "mlflow.db").replace(self._folder / "mlflow.db")
            return MlflowClient(self.uri, self.uri)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        from mlflow.exceptions import MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        try:
            yield
        except (MlflowException, SQLAlchemyError) as error:
            raise TransientError(
                f"MLflow at {self._server or self._folder} failed; finished runs are kept, and logged once it answers: "
                f"{first_line(error)[-200:]}"
            ) from error

    def experiment_id(self, name: str) -> str:
        """Creates the database, and the experiment, if there is none."""
        if name not in self._experiments:
            with self._reaching():
                client = self._client
            with self._reaching(), FileLock(self._folder / ".lock"):
                if (found := client.get_experiment_by_name(name)) is None:
                    artifacts = None if self._server else self.artifacts.as_uri()
                    self._experiments[name] = client.create_experiment(name, artifacts, _OPEN_AS_TRAINING)
                else:
                    if found.lifecycle_stage == "deleted":
                        client.restore_experiment(found.experiment_id)
                    self._experiments[name] = found.experiment_id
        return self._experiments[name]

    def _run_url(self, experiment_id: str, run_id: str) -> str:
        return f"{self.pages}/#/experiments/{experiment_id}/runs/{run_id}"

    def _create(self, experiment: str, entry: Entry) -> str:
        from mlflow.entities import Metric, Param

        where, started, ended = self.experiment_id(experiment), int(entry.started * 1000), int(entry.finished * 1000)
        values = {_key(name): math.nan if value is None else value for name, value in entry.metrics.items()}
        # At step 0, so that a value that a user logs later replaces it.
        metrics = [Metric(name, value, ended, 0) for name, value in values.items()]
        metrics += (Metric("train_loss", loss, ended, tokens) for tokens, loss in entry.curve)
        with self._reaching():
            client = self._client
            run_id: str = client.create_run(where, started, dict(entry.tags), entry.name).info.run_id
            client.log_batch(run_id, metrics, [Param(_key(key), str(value)) for key, value in entry.params.items()])
            client.set_terminated(run_id, "FINISHED" if all(map(math.isfinite, values.values())) else "FAILED", ended)
        return run_id

    def _search(self, experiment: str, condition: str, deleted_too: bool = False) -> list[Run]:
        from mlflow.entities import ViewType

        view, order = ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY, ["attributes.start_time ASC"]
        with self._reaching():
            return list(self._client.search_runs([self.experiment_id(experiment)], condition, view, 50_000, order))


def _sqlite(path: Path) -> str:
    return f"sqlite:///{str(path).replace('%', '%25').replace('?', '%3F')}"


def _key(name: str) -> str:
    """MLflow takes few characters in a name, and nothing that reads as a relative path."""
    return re.sub(r"[^\w\-./]|(?<!\w)[./]|[./](?!\w)", "_", name)[:250]
