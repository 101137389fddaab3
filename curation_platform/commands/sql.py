"""`curate sql`."""

from argparse import Namespace
from itertools import chain

import duckdb

from curation_platform.errors import CurationError
from curation_platform.home import Home
from curation_platform.report.tables import format_table, write_csv, write_json
from curation_platform.resources.locate import open_store
from curation_platform.store.catalogue import open_catalogue
from curation_platform.store.sql import naming_damage

_TABLE_ROWS = 1000


def main(arguments: Namespace) -> None:
    home = Home.locate(arguments.home)
    store = open_store(home, home.started_project().settings.store)
    with open_catalogue(store, home.catalogue) as db:
        try:
            with naming_damage(store):
                result = db.execute(arguments.query)
            if result is None or not result.description:
                raise CurationError("the query is empty")
            columns = _distinct([column[0] for column in result.description])
            if arguments.format == "table":
                rows = result.fetchmany(_TABLE_ROWS + 1)
                print(format_table(columns, rows[:_TABLE_ROWS]))
                if len(rows) > _TABLE_ROWS:
                    print(f"… the first {_TABLE_ROWS:,} rows; --format csv or json gives them all")
            else:
                write = write_csv if arguments.format == "csv" else write_json
                write(columns, chain.from_iterable(iter(lambda: result.fetchmany(1000), [])))
        except duckdb.Error as error:
            raise CurationError(" ".join(str(error).partition("\n\n")[0].split())) from error


def _distinct(names: list[str]) -> list[str]:
    """A join can give two columns one name, and a JSON object would lose one of them."""
    return [f"{name}_{earlier}" if (earlier := names[:at].count(name)) else name for at, name in enumerate(names)]
