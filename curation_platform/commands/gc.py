"""`curate gc`."""

from argparse import Namespace

from curation_platform.commands.output import agreed
from curation_platform.commands.turn import turn
from curation_platform.home import Home
from curation_platform.operations.garbage import find_garbage
from curation_platform.operations.publish import publish
from curation_platform.report.tables import format_table
from curation_platform.resources.locate import open_store


def main(arguments: Namespace) -> None:
    home = Home.locate(arguments.home)
    home.started_project()
    with turn(home):
        project = home.project()
        publish(home, store := open_store(home, project.settings.store))
        garbage = find_garbage(store, project, arguments.drop)
        if not (kinds := garbage.by_kind()):
            print("Nothing to free. A mix keeps its results until `--drop ID`.")
            return
        rows = sorted(((kind, files, size / 1e6) for kind, (files, size) in kinds.items()), key=lambda row: -row[2])
        print(format_table(("nothing refers to", "files", "MB"), [(*row[:2], round(row[2], 2)) for row in rows], True))
        total = f"{sum(row[2] for row in rows):,.1f} MB"
        if arguments.yes or agreed(f"Free {total}?", by_default=False):
            garbage.delete(store)
            publish(home, store)
            print(f"Freed {total}.")
        else:
            print(f"Nothing is deleted. `curate gc --yes` frees {total}.")
