"""`curate mixes`."""

from argparse import Namespace

from curation_platform.api import open_home
from curation_platform.commands.output import write_rows


def main(arguments: Namespace) -> None:
    curation = open_home(arguments.home)
    if arguments.mix:
        print(curation.lock(arguments.mix).model_dump_json(indent=1, ensure_ascii=True))
    else:
        mixes = curation.mixes()
        write_rows(arguments.format, mixes.columns, mixes.rows())
