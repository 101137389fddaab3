"""The three sources of `quality`: a field of the input, a Hugging Face classifier, or a classifier trained here."""

from functools import partial

import numpy as np
import polars as pl

from curation_platform.engine.stage import Plan
from curation_platform.engine.worker import Measure, Worker
from curation_platform.errors import CurationError
from curation_platform.ingest.discovery import list_files
from curation_platform.ingest.evaluation import read_documents
from curation_platform.ingest.fields import InputSettings
from curation_platform.models.hub import Pretrained
from curation_platform.models.resident import resident
from curation_platform.stages.files import HashedFile, hash_files
from curation_platform.stages.linear_scores import linear_measure, store_weights
from curation_platform.stages.pretrained import pretrained
from curation_platform.stages.reference import FOLDS, Folds
from curation_platform.stages.sample_text import Sample, item_texts, sample_texts
from curation_platform.store.manifest import Shard
from curation_platform.store.store import Store
from curation_platform.store.tables import Table

_CURATED = Table("_curated_text", {"text": pl.String})
_MOST_PIECES = 10_000
_CURATED_BYTES = 20_000_000


def published_classifier(plan: Plan) -> Measure | None:
    settings = plan.settings.classifier
    if settings.model is None:
        return None
    model = pretrained(plan, settings.model)
    measure = partial(_classify, model=model, label=settings.label, device=plan.settings.device)
    plan.run(f"loading {settings.model}", partial(_check, measure=measure))
    return Measure("classifier", 1, measure)


def _check(worker: Worker, *, measure: partial[pl.DataFrame]) -> int:
    return len(measure(worker.store, pl.DataFrame({"text": ["A sentence."]})))


def _classify(
    store: Store, documents: pl.DataFrame, *, model: Pretrained, label: str | None, device: str
) -> pl.DataFrame:
    from curation_platform.models.classifier import Classifier

    scores = resident(Classifier, model, label, device).score(documents["text"].to_list())
    return pl.DataFrame({"quality": scores}).fill_nan(None)


def field_quality(worker: Worker, documents: Shard, ids: pl.Series, *, field: str) -> pl.DataFrame:
    """`a.b` is `b` inside `a`, or a key of that very name."""
    paths = ("$" + "".join(f'["{key}"]' for key in keys) for keys in (field.split("."), [field]))
    value = pl.coalesce(pl.col("metadata").str.json_path_match(path) for path in paths).cast(pl.Float64, strict=False)
    found = worker.store.read(documents, "doc_id", "metadata").select(
        "doc_id", quality=pl.when(value.is_finite()).then(value)
    )
    return ids.to_frame("doc_id").join(found, on="doc_id", maintain_order="left")


def curated_text(plan: Plan) -> Shard | None:
    paths = [file.path for one in plan.settings.classifier.curated for file in list_files(plan.runtime.local(one))]
    if not paths:
        return None
    files = hash_files(plan, [(path.name, path) for path in paths])
    read = partial(_read_curated, files=files, settings=plan.settings.input.for_evaluation_text())
    return plan.run("reading curated text", read, here=True)


def _read_curated(worker: Worker, *, files: list[HashedFile], settings: InputSettings) -> Shard:
    """An equal share from the start of each file."""
    texts = []
    for file in files:
        size = 0
        for _, item in read_documents(file.path, settings):
            texts.append(item.text[: _CURATED_BYTES // len(files) - size + 1])
            if (size := size + len(item.text)) >= _CURATED_BYTES // len(files):
                break
        file.require_unchanged()
    if not texts:
        raise CurationError("setting classifier.curated: its files hold no text")
    return worker.store.write(_CURATED, "", pl.DataFrame({"text": texts}))


def fit_quality(worker: Worker, *, curated: Shard, held_out: list[Shard], sample: Sample, folds: Folds) -> str:
    """One classifier for each fold of the pool. Dev and test items are left out, whichever file they came in."""
    from curation_platform.scoring.ngrams import fit_classifier, pieces

    store = worker.store
    barred = {text for shard in held_out for text in store.read(shard, "text")["text"]}
    if not (texts := [text for text in item_texts(store, curated, 4 * _CURATED_BYTES) if text not in barred]):
        raise CurationError("setting classifier.curated: all of its text is dev or test text")
    good = pieces(texts, _MOST_PIECES, folds.seed)
    pools = (pieces(sample_texts(store, sample, 0, (folds, fold)), _MOST_PIECES, folds.seed) for fold in FOLDS)
    return store_weights(store, np.stack([fit_classifier(good, pool) for pool in pools], axis=1))


def trained_quality(worker: Worker, documents: Shard, ids: pl.Series, *, weights: str, folds: Folds) -> pl.DataFrame:
    found = worker.measure(linear_measure("quality", weights), documents, ids)
    texts = found.select("doc_id").join(
        worker.store.read(documents, "doc_id", "host", "text"), on="doc_id", maintain_order="left"
    )
    unseen_by = pl.when(pl.Series(folds.of(texts) == 0)).then("sum_1").otherwise("sum_0")
    return found.select("doc_id", quality=unseen_by / pl.col("grams"))
