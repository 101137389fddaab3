"""`curate status`."""

from argparse import Namespace

from curation_platform.commands.output import write_rows
from curation_platform.home import Home
from curation_platform.ingest.discovery import sort_naturally
from curation_platform.operations.status import Cell, status
from curation_platform.operations.watch import find_new_snapshots
from curation_platform.report.tables import format_table, printable
from curation_platform.resources.locate import open_runtime
from curation_platform.store.mixes import mix_id, whole_mix

_SHOWN_SNAPSHOTS = 8


def main(arguments: Namespace) -> None:
    runtime = open_runtime(Home.locate(arguments.home))
    cells = status(runtime)
    if arguments.format != "table":
        write_rows(arguments.format, Cell._fields, cells)
        return
    snapshots, behind = sort_naturally(runtime.project.snapshots), [cell for cell in cells if cell.state != "current"]
    shown = sort_naturally(sorted(snapshots, key={cell.snapshot for cell in behind}.__contains__)[-_SHOWN_SNAPSHOTS:])
    states = {cell[:2]: "✓" if cell.state == "current" else cell.state for cell in cells}
    assets = dict.fromkeys(cell.asset for cell in cells)
    rows = [(asset, *(states.get((asset, name)) for name in (None, *shown))) for asset in assets]
    print(format_table(("", "all", *shown), rows), end="\n\n")
    if len(shown) < len(snapshots):
        print(f"{len(snapshots) - len(shown)} more snapshots are in --format csv or json")
    causes: dict[tuple[str, str], list[str]] = {}
    # What is held by a failure is explained by that failure.
    for cell in (cell for cell in behind if cell.why and (cell.state != "held" or cell.asset == "raw_documents")):
        causes.setdefault((cell.asset, cell.why), []).extend(filter(None, [cell.snapshot]))
    for (asset, why), names in causes.items():
        where = f" ({', '.join(names)})" if 0 < len(names) < len(snapshots) else ""
        print(printable(f"{asset}{where}: {why}"))
    for arrival in (new := find_new_snapshots(runtime)):
        print(printable(str(arrival)))
    mix = f"The mix is {mix_id(parts)}." if (parts := whole_mix(runtime.store)) else "There is no whole mix."
    due = sum(cell.is_due for cell in cells)
    work = [f"{due} step{'s' * (due > 1)}"] * bool(due) + ["new snapshots"] * bool(new)
    print(f"{mix} " + (f"`curate backfill` builds {' and '.join(work)}." if work else "Nothing is due."))
