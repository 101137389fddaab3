"""The home's Dagster instance."""

from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import dagster as dg

from curation_platform.commands.open_databases import open_databases
from curation_platform.home import Home
from curation_platform.store.objects import FolderObjects
from curation_platform.store.spill import spill_folder


def dagster_instance(home: Home) -> dg.DagsterInstance:
    if not home.dagster.exists():  # Made aside, since databases that a kill leaves half made never work.
        with spill_folder(home.spill) as folder:
            with open_databases():
                _open(folder / "new").dispose()
            with suppress(OSError):  # Another command was quicker.
                (folder / "new").rename(home.dagster)
    return _open(home.dagster)


def _open(folder: Path) -> dg.DagsterInstance:
    """Its dagster.yaml starts as the package's, and is the user's to edit from then on."""
    FolderObjects(folder).put_if_absent("dagster.yaml", (files("curation_platform") / "dagster.yaml").read_bytes())
    return dg.DagsterInstance.from_config(str(folder))
