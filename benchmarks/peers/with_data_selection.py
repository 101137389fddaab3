"""The peer's half of `scores.dsir`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from data_selection import hashed_ngram_dsir
from harness import timed


def weights(pool: str, target: str) -> dict:
    with TemporaryDirectory() as folder:
        peer = hashed_ngram_dsir.HashedNgramDSIR([pool], [target], folder, num_proc=1)
        _, seconds = timed(lambda: (peer.fit_importance_estimator("all"), peer.compute_importance_weights()))
        return {"weights": np.load(Path(folder, "log_importance_weights/0.npy")).tolist(), "seconds": seconds}


def weights_of_buckets(pool: str, target: str) -> dict:
    """Each text is its n-grams' bucket numbers, so that only the arithmetic is the peer's."""

    def counted(text: str, num_buckets: int, counts=0, **_) -> np.ndarray:
        return counts + np.bincount(np.array(text.split(), int), minlength=num_buckets)

    hashed_ngram_dsir.get_ngram_counts = counted
    return weights(pool, target)
