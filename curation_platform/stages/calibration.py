import time
from dataclasses import asdict, replace
from functools import partial

from curation_platform.engine.calls import Unnamed
from curation_platform.engine.stage import Plan, Planned, Step, skipped, stage
from curation_platform.engine.worker import Worker
from curation_platform.errors import CurationError
from curation_platform.models.hardware import Hardware
from curation_platform.models.recipe import ARCHITECTURES, Recipe
from curation_platform.models.vocabulary import Vocabulary, pack
from curation_platform.proxy.runs import ReferenceRun
from curation_platform.scoring.settings import CalibrationSettings
from curation_platform.stages.calibration_sample import draw_sample
from curation_platform.stages.pretrained import hardware
from curation_platform.stages.quality_signals import quality_signals
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.stages.reference import FOLDS, Folds, Reference, load_vocabulary
from curation_platform.stages.reference_choice import wanted_models
from curation_platform.stages.sample_text import SAMPLE, SAMPLE_DOCUMENTS, Sample, sample_of, sample_texts
from curation_platform.stages.text_duplicates import text_duplicates
from curation_platform.store.manifest import Manifest, Output

MIN_DOCUMENTS = 50
_VOCABULARY_TOKENS = 500_000


def _pinned(plan: Plan) -> Manifest | None:
    if (previous := plan.pinned) is None:
        return None
    for name, value in plan.settings.calibration:
        if (pinned := previous.arguments["settings"].get(name, value)) != value:
            raise CurationError(
                f"calibration is pinned with calibration.{name}={pinned}, not {value}; "
                "`curate recalibrate` takes new settings, and rescores every document"
            )
    return previous


@stage(version=3, partitioned=False, preflight=lambda plan: (hardware(plan), _pinned(plan)))
def calibration(plan: Plan) -> Planned:
    """The small reference models, their tokenizer and the sample behind all percentiles. Made once, then pinned."""
    settings, architectures = plan.settings, [name for name in ARCHITECTURES if name in wanted_models(plan)]
    if pinned := _pinned(plan):
        if set(architectures) <= set(Reference.trained(pinned)):
            return pinned
        # Another architecture joins on the same sample, and changes no score of those before it.
        return partial(
            _add_models,
            base=Unnamed(pinned),
            name=pinned.fingerprint,
            hardware=hardware(plan),
            settings=settings.calibration,
            architectures=architectures,
        )
    if not settings.needs_calibration:
        return partial(skipped, why="no signal needs it")
    return partial(
        _build,
        snapshots=[
            [plan.input(upstream, name) for upstream in (raw_documents, quality_signals, text_duplicates)]
            # Every snapshot, so that what is pinned does not depend on which one finished first.
            for name in plan.expected(text_duplicates)
        ],
        hardware=hardware(plan),
        seed=settings.seed,
        settings=settings.calibration,
        architectures=architectures,
    )


def _build(
    step: Step,
    *,
    snapshots: list[list[Manifest]],
    settings: CalibrationSettings,
    architectures: list[str],
    hardware: Hardware,
    seed: int,
) -> Output:
    pool = sum(copies.rows_out for _, _, copies in snapshots)
    if pool < MIN_DOCUMENTS:
        return skipped(step, why=f"{pool} documents are left, and reference models need {MIN_DOCUMENTS}")
    documents, rows, folds = draw_sample(step, snapshots, settings.documents, MIN_DOCUMENTS, seed)
    sample = list(zip(documents, rows, strict=True))
    vocabulary = step.run("training the tokenizer", partial(_vocabulary, sample=sample, size=settings.vocabulary))
    drawn = Output(
        tables={SAMPLE: rows, SAMPLE_DOCUMENTS: documents},
        rows_in=pool,
        rows_out=sum(shard.rows for shard in rows),
        facts={"reference": asdict(Reference(vocabulary, settings.recipe, folds, ()))},
    )
    output = _with_models(step, drawn, settings, architectures, hardware)
    output.summary += "; with too little other text, they train on synthetic text" * (not folds.natural_only)
    return output


def _add_models(
    step: Step,
    *,
    base: Unnamed[Manifest],
    name: str,
    settings: CalibrationSettings,
    architectures: list[str],
    hardware: Hardware,
) -> Output:
    return _with_models(step, base.value, settings, architectures, hardware)


def _with_models(
    step: Step, base: Output, settings: CalibrationSettings, architectures: list[str], hardware: Hardware
) -> Output:
    shared, models = Reference.of(base), Reference.trained(base)
    assert shared
    # The Transformer also carries influence and CoLoR. The others only vote.
    voter = replace(shared.recipe, tokens=round(shared.recipe.tokens * settings.voter_share))
    recipes = [
        shared.recipe if one == shared.name else replace(voter, architecture=one)
        for one in architectures
        if one not in models
    ]
    train = partial(_train, sample=sample_of(base), vocabulary=shared.vocabulary, hardware=hardware, folds=shared.folds)
    runs = step.map(
        "training reference models", [partial(train, recipe=one, fold=fold) for one in recipes for fold in FOLDS]
    )
    if runs:
        step.runtime.tracker.log_references(runs, step.runtime.run_id)
    for recipe in recipes:
        weights = tuple(run.weights for run in runs if run.recipe == recipe)
        models[recipe.architecture] = replace(shared, recipe=recipe, weights=weights)
    summary = f"{base.rows_out:,} documents split by {shared.folds.by}, and {2 * len(models)} reference models"
    losses = {f"{run.recipe.architecture} {run.fold}": run.curve[-1][1] for run in runs}
    return Output(
        tables=base.tables,
        rows_in=base.rows_in,
        rows_out=base.rows_out,
        summary=summary,
        facts={
            "reference": asdict(models.pop(shared.name, shared)),
            "voters": list(map(asdict, models.values())),
            "final_train_loss": losses,
            "training_seconds": sum(run.finished - run.started for run in runs),
        },
        pinned=True,
    )


def _vocabulary(worker: Worker, *, sample: Sample, size: int) -> str:
    vocabulary = Vocabulary.train(sample_texts(worker.store, sample, _VOCABULARY_TOKENS, None), size)
    return worker.store.put_file("vocabulary", "json", vocabulary.definition.encode())


def _train(
    worker: Worker,
    *,
    sample: Sample,
    vocabulary: str,
    recipe: Recipe,
    hardware: Hardware,
    folds: Folds,
    fold: int,
) -> ReferenceRun:
    from curation_platform.models.small_model import LanguageModel
    from curation_platform.models.training import draw_rows, train

    tokenizer, started = load_vocabulary(worker.store, vocabulary), time.time()
    texts = sample_texts(worker.store, sample, recipe.tokens, (folds, fold))
    rows = draw_rows(pack(tokenizer.encode(texts), recipe.context), recipe.tokens, folds.seed)
    model = LanguageModel(recipe, tokenizer.size, folds.seed).to(hardware.device)
    curve = train(model, rows, recipe.batch_size, hardware.precision)
    weights = worker.store.put_file("weights", "safetensors", model.to_bytes())
    return ReferenceRun(
        recipe, fold, weights, sum(one.numel() for one in model.parameters()), curve, started, time.time()
    )
