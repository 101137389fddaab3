"""`curate backfill`: what the sensor and the schedule do, with no daemon."""

import sys
from argparse import Namespace

from curation_platform.commands.building import catch_up
from curation_platform.commands.turn import turn
from curation_platform.errors import CurationError
from curation_platform.home import Home
from curation_platform.operations.watch import register_new_snapshots
from curation_platform.report.funnel import outcome
from curation_platform.report.tables import printable
from curation_platform.resources.locate import open_runtime


def main(arguments: Namespace) -> None:
    home = Home.locate(arguments.home)
    home.started_project()
    with turn(home):
        runtime = open_runtime(home)
        runtime.failures.clear_all()
        for arrival in register_new_snapshots(runtime):
            print(printable(str(arrival)), file=sys.stderr)
        left = catch_up(runtime)
    print(outcome(home, runtime.store))
    if failed := [cell for cell in left if cell.state == "failed"]:
        asset, snapshot, _, why = failed[0]
        raise CurationError(f"{asset}{f' of {snapshot}' * bool(snapshot)} failed: {why}; see `curate status`")
    for cell in left[:1]:
        print(printable(f"warning: {cell.snapshot or cell.asset} waits: {cell.why}"), file=sys.stderr)
