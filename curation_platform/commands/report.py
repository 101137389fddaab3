"""`curate report`."""

from argparse import Namespace
from pathlib import Path

from curation_platform.api import open_home
from curation_platform.report.tables import printable


def main(arguments: Namespace) -> None:
    page, path = open_home(arguments.home).report(), Path(arguments.output).expanduser()
    path.write_text(page, "utf-8")
    print(printable(str(path.resolve())))
