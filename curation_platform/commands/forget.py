"""`curate forget`."""

import sys
from argparse import Namespace

from curation_platform.commands.turn import turn
from curation_platform.errors import CurationError
from curation_platform.home import Home
from curation_platform.resources.locate import open_store


def main(arguments: Namespace) -> None:
    home = Home.locate(arguments.home)
    home.started_project()
    with turn(home):
        project = home.project()
        for name in arguments.snapshots:
            if project.snapshots.pop(name, None) is None:
                raise CurationError(f"{name} is not a snapshot of this home")
        project.forgotten |= set(arguments.snapshots)
        home.save(project)
        store = open_store(home, project.settings.store)
        for head in store.heads():
            if head.snapshot in arguments.snapshots:
                store.retire(head.asset, head.snapshot)
    print("Forgotten. `curate run` makes the mix of the snapshots that are left.", file=sys.stderr)
