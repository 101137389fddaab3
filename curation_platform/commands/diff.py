"""`curate diff`."""

from argparse import Namespace

import polars as pl

from curation_platform.api import open_home
from curation_platform.commands.output import write_rows
from curation_platform.operations.compare import Difference
from curation_platform.report.tables import format_table, printable

_EXAMPLES = 3


def main(arguments: Namespace) -> None:
    print_difference(open_home(arguments.home).diff(arguments.old, arguments.new), arguments.format)


def print_difference(found: Difference, format: str) -> None:
    moved = found.moved
    if format != "table":
        write_rows(format, moved.columns, moved.iter_rows())
        return
    print("Documents  {:,} → {:,}\nTokens     {:,} → {:,}".format(*found.documents, *found.tokens))
    for at, cause in enumerate(found.causes):
        print(printable(f"{'' if at else 'Changed':11}{cause}"))
    if found.unscored:
        print(f"Unscored   {found.unscored:,} more documents would pass cleaning; only a run can rank them")
    if moved.is_empty():
        print("\nNo document enters or leaves.")
        return
    groups = moved.group_by("change", "before", "after").agg(documents=pl.len(), tokens=pl.sum("tokens"))
    groups = groups.sort("change", "documents", "before", "after", descending=[False, True, False, False])
    examples = moved.group_by("change", maintain_order=True).head(_EXAMPLES).select("change", "doc_id", "url")
    for table in (groups, examples):
        print(f"\n{format_table(table.columns, table.rows(), thousands=True)}")
    print("\n--format csv or json lists every document.")
