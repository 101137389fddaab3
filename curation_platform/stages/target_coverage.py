"""The signal `coverage`: its course through calibration's sample, stored, and the measure that reads it."""

from functools import lru_cache, partial
from itertools import islice
from typing import TYPE_CHECKING

import polars as pl
import safetensors.numpy

from curation_platform.engine.worker import Measure, Worker
from curation_platform.stages.sample_text import Sample, item_texts, sample_documents
from curation_platform.store.manifest import Shard
from curation_platform.store.store import Store

if TYPE_CHECKING:
    from curation_platform.scoring.coverage import Course

_TARGET_BYTES = 20_000_000
_MOST_SAMPLED = 10_000
_LONGEST_CHARACTERS = 100_000


def fit_coverage(worker: Worker, *, items: Shard, sample: Sample) -> str:
    from curation_platform.scoring.coverage import fit_course

    store, every = worker.store, -(-sum(rows.rows for _, rows in sample) // _MOST_SAMPLED)
    texts = (text for part in sample_documents(store, sample) for text in part["text"].str.head(_LONGEST_CHARACTERS))
    course = fit_course(item_texts(store, items, _TARGET_BYTES), list(islice(texts, 0, None, every)))
    return store.put_file("coverage", "safetensors", safetensors.numpy.save(course._asdict()))


def coverage_measure(course: str) -> Measure:
    return Measure("coverage", 1, partial(_cover, course=course))


def _cover(store: Store, documents: pl.DataFrame, *, course: str) -> pl.DataFrame:
    from curation_platform.scoring.coverage import coverage

    texts = documents["text"].str.head(_LONGEST_CHARACTERS)
    return pl.DataFrame({"coverage": coverage(_load(store, course), texts)})


@lru_cache(1)
def _load(store: Store, key: str) -> Course:
    from curation_platform.scoring.coverage import Course

    return Course(**safetensors.numpy.load(store.file(key)))
