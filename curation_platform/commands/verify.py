"""`curate verify`."""

import sys
from argparse import Namespace
from itertools import islice

from rich.console import Console

from curation_platform.commands.run import run
from curation_platform.commands.turn import turn
from curation_platform.engine.request import apply_inputs
from curation_platform.errors import CurationError
from curation_platform.home import Home
from curation_platform.operations.verify import Checkup, verify
from curation_platform.report.tables import printable
from curation_platform.resources.locate import open_store

_SHOWN = 20


def main(arguments: Namespace) -> None:
    home = Home.locate(arguments.home)
    home.started_project()
    with turn(home):
        found = _check(home)
        if found.faults and arguments.repair:
            run(home, [], apply_inputs)
            found = _check(home)
    if found.faults:
        remedy = "`curate run` rebuilds what today's inputs and settings make"
        if arguments.repair:
            remedy = "they are of earlier results, which `curate gc` forgets"
            remedy += f" with `--drop {' '.join(found.mixes)}`" * bool(found.mixes)
        raise CurationError(f"{len(found.faults):,} files are missing or damaged; {remedy}")


def _check(home: Home) -> Checkup:
    project = home.project()
    store = open_store(home, project.settings.store)
    with Console(file=sys.stderr).status("") as line:
        found = verify(home, project, store, lambda done, total: line.update(f"checking {done:,}/{total:,}"))
    if not found.faults:
        print(f"All {found.checked:,} files are sound.")
        return found
    for key, fault in islice(found.faults.items(), _SHOWN):
        print(printable(f"{fault}  {key}"))
    if len(found.faults) > _SHOWN:
        print(f"… and {len(found.faults) - _SHOWN:,} more")
    if names := [f"{one.asset} {one.snapshot or ''}".strip() for one in found.results]:
        print(printable(f"Results to rebuild: {', '.join(names)}"))
    if found.mixes:
        print(f"Mixes that were made from them: {', '.join(found.mixes)}")
    return found
