"""What commands share in talking to a user."""

import sys
from collections.abc import Sequence

from curation_platform.report.tables import Rows, format_table, write_csv, write_json


def agreed(question: str, by_default: bool) -> bool:
    """The default is for a script, which cannot be asked."""
    return input(f"{question} [y/N] ").strip().lower() in ("y", "yes") if sys.stdin.isatty() else by_default


def write_rows(format: str, columns: Sequence[str], rows: Rows) -> None:
    if format == "table":
        print(format_table(columns, rows, thousands=True))
    else:
        (write_csv if format == "csv" else write_json)(columns, rows)
