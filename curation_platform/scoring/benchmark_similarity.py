"""BETR's score: a document's best rank, by cosine, among the documents that some target item is near."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

RANKS = 256


def rank_marks(items: Matrix, sample: Matrix) -> Matrix:
    """For each item, its highest cosines with a sample of the pool, rising."""
    return np.stack([np.sort(sample @ item)[-RANKS:] for item in items])


def best_rank_scores(documents: Matrix, items: Matrix, marks: Matrix) -> NDArray[np.float64]:
    """Minus the number of sampled documents that are nearer to the item, and a fraction that the cosine gives.

    A vector of zeros stands for no text: such an item is left out, and such a document gets NaN.
    """
    best, usable = np.full(len(documents), np.nan), items.any(axis=1)
    for cosines, own_marks in zip(items[usable] @ documents.T, marks[usable], strict=True):
        # The allowance keeps a sampled document from ranking behind its own mark.
        nearer = len(own_marks) - np.searchsorted(own_marks, cosines + 1e-5)
        best = np.fmax(best, (cosines - 1) / 2 - nearer)
    return np.where(documents.any(axis=1), best, np.nan)
