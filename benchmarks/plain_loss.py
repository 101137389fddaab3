"""The peer for loss: a transformers model on rows that are sorted by length, in its best batches."""

import numpy as np
import torch
from harness import timed
from torch.nn import functional as F


@torch.inference_mode()
def transformers_nats(model, rows: np.ndarray, tokens: int) -> np.ndarray:
    """Each row's summed loss, about `tokens` at a time. Our ids are the tokenizer's plus one."""
    lengths = np.count_nonzero(rows, axis=1)
    nats, order = np.zeros(len(rows)), np.argsort(-lengths)
    while len(order):
        members, order = np.split(order, [max(1, tokens // lengths[order[0]])])
        ids = torch.from_numpy(rows[members, : lengths[members[0]] + 1]).to(model.device).long() - 1
        logits = model(torch.where(ids < 0, model.config.bos_token_id, ids)[:, :-1], use_cache=False).logits
        losses = F.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten(), ignore_index=-1, reduction="none")
        nats[members] = losses.view(len(members), -1).float().sum(dim=1).cpu().numpy()
    return nats


def fastest(work, sizes: tuple[int, ...]) -> int:
    """The batch size at which `work(size)` takes least."""
    work(sizes[-1])
    return min(sizes, key=lambda size: timed(lambda: work(size))[1])
