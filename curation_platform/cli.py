"""The `curate` command. It imports nothing heavy until it knows which command runs."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from curation_platform.collector import collect_less
from curation_platform.commands.parser import build_parser
from curation_platform.errors import CurationError, is_full_disk


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A terminal's encoding can lack a document's script.
    collect_less()
    try:
        arguments = build_parser().parse_args(argv)
        import_module(f"curation_platform.commands.{arguments.command}").main(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        from curation_platform.report.tables import printable

        if is_full_disk(error):
            print("error: a disk is full; finished shards are kept, so make room and run again", file=sys.stderr)
        elif isinstance(error, CurationError | OSError):
            print(f"error: {printable(str(error))}", file=sys.stderr)
        else:
            raise
        return 1
    except KeyboardInterrupt:
        print("interrupted; the next run goes on from the finished shards", file=sys.stderr)
        return 130
    return 0
