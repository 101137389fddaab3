from pathlib import Path

import dagster as dg
from pydantic import Field

from curation_platform.config import Settings
from curation_platform.engine.tracking import Tracker


class MlflowResource(dg.ConfigurableResource[Tracker]):
    """MLflow on an embedded SQLite database, or the server that the home names."""

    folder: str = Field(description="Holds mlflow.db and the runs' artifacts.")

    def tracker(self, settings: Settings) -> Tracker:
        return Tracker(Path(self.folder), settings.mlflow)
