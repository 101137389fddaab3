"""Deal rows out to the shards that their places belong to, in tasks that each hold about one shard.

A pass splits its input 64 ways at most, so one pass serves 64 shards, and two serve 4,096. Rows are written once a
pass, and the count of pieces grows with the shards and not with their square.
"""

import io
import json
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from curation_platform.engine.calls import Unnamed
from curation_platform.engine.stage import Step
from curation_platform.engine.worker import Worker
from curation_platform.export.shuffle import batches, shard_of
from curation_platform.hashing import digest

# Given a worker, reads rows that have `place` and `tokens`.
Rows = partial[pl.DataFrame]

_BITS_A_PASS = 6
_FOLDER = "_shuffle"


@contextmanager
def scattered(
    step: Step, sources: Sequence[tuple[Rows, int]], bits: int, due: Sequence[int], name: str, shard_tokens: int
) -> Iterator[Mapping[int, list[Rows]]]:
    """The rows of each due shard. Sources come with their tokens, and `name` names the whole job.

    A job that is stopped keeps its pieces and resumes. One that ends deletes every job's.
    """
    objects, note = step.store.objects, f"data/{_FOLDER}/jobs/{digest(name)}.json"
    groups = {0: list(sources)}
    if due and bits:
        # The memo of a task outlives its pieces, so tasks are named by a note that is deleted with them.
        objects.put_if_absent(note, json.dumps([uuid.uuid4().hex, due]).encode())
        attempt, first_due = json.loads(step.store.file(note))
        wanted = Unnamed(np.isin(np.arange(1 << bits), first_due))
        for level in (*range(_BITS_A_PASS, bits, _BITS_A_PASS), bits):
            split = partial(_split, bits=bits, level=level, attempt=attempt, wanted=wanted)
            tasks = [partial(split, sources=batch) for one in groups.values() for batch in batches(one, shard_tokens)]
            groups = defaultdict(list)
            for pieces in step.map("shuffling", tasks):
                for group, key, tokens in pieces:
                    groups[group].append((partial(_read_piece, key=key), tokens))
    yield {group: [rows for rows, _ in weighed] for group, weighed in groups.items()}
    for folder in ("jobs", "pieces"):
        for key in objects.list(f"data/{_FOLDER}/{folder}"):
            objects.delete(key)


def _split(
    worker: Worker, *, sources: list[Rows], bits: int, level: int, attempt: str, wanted: Unnamed[NDArray[np.bool_]]
) -> list[tuple[int, str, int]]:
    rows = pl.concat(read(worker) for read in sources)
    rows = rows.filter(wanted.value[rows.select(shard_of(bits)).to_series().to_numpy()])
    pieces = []
    for (group,), piece in rows.group_by(shard_of(level).alias("group"), maintain_order=True):
        data = io.BytesIO()
        piece.write_ipc(data, compression="lz4")
        key = worker.store.put_file(f"{_FOLDER}/pieces", "arrow", data.getvalue())
        pieces.append((group, key, int(piece["tokens"].sum())))
    return pieces


def _read_piece(worker: Worker, *, key: str) -> pl.DataFrame:
    return pl.read_ipc(worker.store.file(key))
