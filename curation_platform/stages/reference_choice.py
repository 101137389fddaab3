"""Turn the names in `scoring.models` into references."""

from dataclasses import replace
from functools import partial

import polars as pl

from curation_platform.engine.stage import Plan
from curation_platform.engine.worker import Worker
from curation_platform.errors import CurationError
from curation_platform.models.hardware import LossPrecision
from curation_platform.models.hub import Pretrained
from curation_platform.models.recipe import ARCHITECTURES
from curation_platform.stages.pretrained import hardware, pretrained
from curation_platform.stages.reference import AnyReference, Published, Reference
from curation_platform.stages.sample_text import Sample, sample_documents, sample_of
from curation_platform.store.manifest import Manifest

_PROBED_TEXTS, _PROBED_SHARDS = 24, 16


def wanted_models(plan: Plan) -> tuple[str, ...]:
    """Loss needs them all, and influence the first."""
    settings = plan.settings
    if "loss" not in settings.skip:
        return settings.scoring.models
    return settings.scoring.models[:1] if settings.targets and "influence" not in settings.skip else ()


def check_published(plan: Plan) -> dict[str, Published]:
    """Each is loaded here, so that one that cannot serve is refused before anything is scored."""
    sources = [_find(plan, name) for name in wanted_models(plan) if name not in ARCHITECTURES]
    limits = plan.map("loading reference models", [partial(checked_context, source=source) for source in sources])
    context = plan.settings.scoring.context
    return {source.name: Published(source, min(limit, context)) for source, limit in zip(sources, limits, strict=True)}


def _find(plan: Plan, name: str) -> Pretrained:
    if "/" not in name:
        raise CurationError(
            f"setting scoring.models: {name} is none of {', '.join(ARCHITECTURES)}, nor OWNER/NAME or a folder"
        )
    return pretrained(plan, name)


def references(plan: Plan, calibrated: Manifest) -> list[AnyReference]:
    """In fp32. There are none where the corpus was too small to calibrate on."""
    if not sample_of(calibrated):
        return []
    known: dict[str, AnyReference] = {**Reference.trained(calibrated), **check_published(plan)}
    if lacking := [name for name in wanted_models(plan) if name not in known]:
        raise CurationError(f"calibration has no {lacking[0]} models; materialise it before {plan.stage.name}")
    return [known[name] for name in wanted_models(plan)]


def in_fast_precision(plan: Plan, calibrated: Manifest, reference: AnyReference) -> AnyReference:
    """The small models stay in fp32: their time goes elsewhere, and influence reuses their losses."""
    if isinstance(reference, Reference) or (found := hardware(plan)).precision == "fp32":
        return reference
    probe = partial(_probe, reference=reference, sample=sample_of(calibrated), device=found.device)
    return replace(reference, precision=plan.run(f"probing {reference.name}", probe))


def checked_context(worker: Worker, *, source: Pretrained) -> int:
    from curation_platform.models.loading import context_limit
    from curation_platform.models.published import PublishedModel, published_vocabulary

    PublishedModel(source)
    published_vocabulary(source)
    return context_limit(source)


def _probe(worker: Worker, *, reference: Published, sample: Sample, device: str) -> LossPrecision:
    from curation_platform.models.loss_probe import probed_precision

    store = worker.store
    # One source and language, since ranks are taken within those, and the spread between them is wider.
    parts = [pair for pair in sample if pair[1].rows][:_PROBED_SHARDS]
    drawn = pl.concat(store.read(rows, "doc_id", "source", "language") for _, rows in parts)
    chosen = max(drawn.partition_by("source", "language"), key=len).sort("doc_id").head(_PROBED_TEXTS)
    texts = [
        text
        for part in sample_documents(store, parts)
        for text in part.join(chosen, on="doc_id", maintain_order="left")["text"]
    ]
    rows, owners, sizes = reference.tokenizer(store).read(texts, reference.context, 1)
    return probed_precision(lambda one: replace(reference, precision=one).scorer(store, 0, device), rows, sizes[owners])
