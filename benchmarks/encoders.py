"""The default embedding model beside sentence-transformers, on every core. Loading it is not timed."""

import json
from functools import partial

import numpy as np
from harness import CORES, Given, Row, timed
from inputs import documents, json_lines
from measure import curate

from curation_platform.dedup.vectors import vectors_of
from curation_platform.engine.pool import LocalPool
from curation_platform.home import Home
from curation_platform.stages.embedder import WINDOWS_A_TASK, Space, window_measure
from curation_platform.store.objects import FolderObjects
from curation_platform.store.store import Store

CHARACTERS = 1344  # Of each text, as many as our side tokenizes.


def chosen_space(given: Given) -> Space:
    """The precision is the one that a first run chooses."""
    home = Home(given.scratch / "home")
    curate(home.root, "run", json_lines(given, 10), "--preset", "cpu", "--until", "embeddings")
    return Space.of(next(one for one in Store(FolderObjects(home.store)).heads() if one.asset == "embeddings"))


def embeddings(given: Given):
    space, pool = chosen_space(given), LocalPool(CORES)
    embedder, rows = space.embedder, documents(given)[: CORES * WINDOWS_A_TASK]
    embed = partial(window_measure("embeddings", embedder, most=1).compute, None)
    list(pool.run([partial(embed, rows[:32])] * CORES))
    parts, seconds = timed(lambda: dict(pool.run([partial(embed, part) for part in rows.iter_slices(WINDOWS_A_TASK)])))
    pool.stop()
    ours = np.concatenate([vectors_of(parts[at]["embedding"], space.width) for at in sorted(parts)])
    (texts := given.scratch / "texts.json").write_text(json.dumps(rows["text"].str.head(CHARACTERS).to_list()))
    peer = partial(given.peer, "with_sentence_transformers:embeddings", texts, embedder.model.name)
    work = f"Embeddings of {len(rows):,} openings, {embedder.hardware.precision}"
    exact = peer(embedder.window_tokens, "fp32")
    cosines = (ours * exact["vectors"]).sum(axis=1)
    checked = {
        "agreement": f"Cosine {cosines.mean():.4f}, and {cosines.min():.4f} at least",
        "agrees": bool(cosines.min() >= 0.99),
    }
    yield Row(work, seconds, "sentence-transformers in fp32", exact["seconds"], times=2.5, **checked)
    if embedder.hardware.precision == "bf16":
        yield Row(work, seconds, "The same in bf16", peer(embedder.window_tokens, "bf16")["seconds"])
