"""Batches that are sized by tokens, and that shrink when the device runs out of memory."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray

Members = NDArray[np.intp]

# On a CPU, a batch's activations should stay in the cache.
BATCH_TOKENS = {"cpu": 1024, "mps": 8192, "cuda": 32_768}


def in_batches[T](
    lengths: NDArray[np.integer], tokens: int, work: Callable[[Members], T], padded: bool = True
) -> Iterator[tuple[Members, T]]:
    """`work` on the positions of each batch, longest rows first. Unless `padded`, a batch's rows have one length."""
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    while len(order):
        members = order[: max(1, tokens // lengths[order[0]])]
        members = members if padded else members[lengths[members] == lengths[members[0]]]
        try:
            result = work(members)
        except RuntimeError as error:
            if len(members) == 1 or not _is_out_of_memory(error):
                raise
            tokens = len(members) // 2 * int(lengths[members[0]])
            continue
        yield members, result
        order = order[len(members) :]


def _is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has a class for it."""
    return isinstance(error, torch.OutOfMemoryError) or any(
        words in str(error) for words in ("out of memory", "can't allocate memory")
    )
