"""The peer's half of `encoders.embeddings`."""

import json
import sys
from functools import partial
from pathlib import Path

import torch
from harness import timed
from plain_loss import fastest


def embeddings(texts: str, name: str, tokens: int, precision: str) -> dict:
    """The texts are cut for it beforehand, and it gets the best of three batch sizes."""
    # kronfluence brings in torchvision, whose CUDA build does not load beside PyTorch's CPU build. Text needs none.
    sys.modules["torchvision"] = None
    from sentence_transformers import SentenceTransformer

    openings = json.loads(Path(texts).read_text())
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    model = SentenceTransformer(name, device="cpu", model_kwargs={"dtype": dtype})
    model.max_seq_length = tokens
    encode = partial(model.encode_document, normalize_embeddings=True)
    size = fastest(lambda size: encode(openings[:64], batch_size=size), (8, 16, 32))
    vectors, seconds = timed(lambda: encode(openings, batch_size=size))
    return {"vectors": vectors.tolist(), "seconds": seconds}
