"""Commands that change a home take turns."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import Timeout

from curation_platform.home import Home


@contextmanager
def turn(home: Home) -> Iterator[None]:
    home.create()
    lock = home.lock
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print("Waiting for another run on this home to finish", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
