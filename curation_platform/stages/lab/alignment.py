from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

import polars as pl

from curation_platform.engine.stage import Plan, Planned, Step, stage
from curation_platform.engine.worker import Worker
from curation_platform.errors import CurationError
from curation_platform.hashing import unit_hash
from curation_platform.lab.alignment import Alignment, Checkpoint, alignment_findings, alignment_of
from curation_platform.lab.findings import HELD_OUT, LabRun
from curation_platform.lab.parallel_text import LEAST_PAIRS, read_parallel
from curation_platform.models.hub import Pretrained, latest_revision
from curation_platform.models.recipe import Recipe
from curation_platform.models.vocabulary import Ids, Tokenizing
from curation_platform.proxy.runs import RANDOM_CLEAN, Curve
from curation_platform.stages.evaluation_data import Text
from curation_platform.stages.lab.bench import Ground, Lab, least_tokens
from curation_platform.stages.lab.runs import Exam
from curation_platform.stages.pretrained import pretrained
from curation_platform.stages.reference import Published, load_vocabulary
from curation_platform.stages.reference_choice import checked_context
from curation_platform.store.manifest import Output, Shard
from curation_platform.store.store import Store
from curation_platform.store.tables import Table

if TYPE_CHECKING:
    from curation_platform.models.causal import CausalModel

_PAIRS = Table("_drawn", dict.fromkeys(("transform", "text", "transformed"), pl.String))
_LENGTH = 2  # Times `lab.tokens`.
_CHECKPOINTS = (0.1, 0.3, 1.0)
_CHARACTERS_A_TOKEN = 2.5  # Few enough that a text and its transform are read to the same point.


def _models(plan: Plan) -> dict[str, Published]:
    sources = {}
    for given in plan.settings.lab.models:
        name, _, branch = (given, "", "") if Path(given).is_dir() else given.partition("@")
        commit = branch and plan.run(f"finding {given}", partial(_commit, name=name, branch=branch))
        sources[given] = Pretrained(name, commit) if commit else pretrained(plan, name)
    limits = plan.map("loading models", [partial(checked_context, source=source) for source in sources.values()])
    return {name: Published(source, limit) for (name, source), limit in zip(sources.items(), limits, strict=True)}


def _commit(worker: Worker, *, name: str, branch: str) -> str:
    return latest_revision(name, branch)


@stage(version=1, partitioned=False)
def lab_alignment(plan: Plan) -> Planned:
    """Whether a text and its transform give a model the same gradient, across model sizes and checkpoints."""
    lab, ground, rows = plan.settings.lab, Ground.of(plan, 1), []
    parallel = read_parallel(Path(lab.parallel), plan.settings.input.encoding) if lab.parallel else {}
    for language, pairs in parallel.items():
        drawn = sorted(pairs, key=lambda pair: unit_hash(pair[0], plan.settings.seed))[: lab.documents]
        rows += [(f"translation into {language}", *pair) for pair in drawn]
    translations = plan.store.write(_PAIRS, "", pl.DataFrame(rows, _PAIRS.columns, orient="row"))
    return partial(_build, ground=ground, translations=translations, documents=lab.documents, models=_models(plan))


def _build(step: Step, *, ground: Ground, translations: Shard, documents: int, models: dict[str, Published]) -> Output:
    lab, (seed,), context = Lab(step, ground), ground.seeds, ground.recipe.context
    draws = lab.draw({RANDOM_CLEAN: _LENGTH * ground.recipe.tokens})
    recipe = lab.recipe(least_tokens(draws, RANDOM_CLEAN) / _LENGTH)
    recipe = replace(recipe, tokens=_LENGTH * recipe.tokens)
    transform = partial(_transform, held_out=lab.exam.texts[HELD_OUT], documents=documents, context=context, seed=seed)
    pairs = [step.run("transforming", transform), translations]
    watch = partial(_watch, exam=lab.exam, seed=seed, text=draws.texts[RANDOM_CLEAN][seed], pairs=pairs)
    tasks = [partial(watch, recipe=replace(recipe, width=width)) for width in reversed(ground.widths)]
    ours = [own for _, own in reversed(lab.train_with("training", tasks, lambda result: result[0])) if own]
    if not ours:
        raise CurationError("every model diverged, so there are no gradients to compare")
    measure = partial(_published, context=context, device=ground.hardware.device)
    parts = [
        (name, partial(measure, model=one, pairs=own)) for name, one in models.items() for own in pairs if own.rows
    ]
    theirs: dict[str, Checkpoint] = {}
    for (name, _), (size, found) in zip(parts, step.map("taking gradients", [task for _, task in parts]), strict=True):
        theirs.setdefault(name, Checkpoint(name, size, None, {})).transforms.update(found)
    findings = alignment_findings(ours, list(theirs.values()))
    if not translations.rows:
        findings.sentences.append("Translation is not measured; give --parallel FILE.")
    return lab.output(findings)


def _transform(worker: Worker, *, held_out: Shard, documents: int, context: int, seed: int) -> Shard:
    from curation_platform.clean.language import identify_languages
    from curation_platform.lab.transforms import TRANSFORMS

    whole = worker.store.read(held_out)["text"].str.strip_chars()
    # In one language, or a text would match its own transform by that alone.
    spoken = identify_languages(whole)["language"]
    openings = whole.filter(spoken == spoken.mode().min()).str.head(int(_CHARACTERS_A_TOKEN * context))
    if len(texts := openings.unique(maintain_order=True).head(documents)) < LEAST_PAIRS // 2:
        raise CurationError(f"the corpus is too small: it has {len(texts)} held-out documents to compare")
    rows = [
        (name, text, change(text, Random(seed + at)))
        for name, change in TRANSFORMS.items()
        for at, text in enumerate(texts)
    ]
    return worker.store.write(_PAIRS, "", pl.DataFrame(rows, _PAIRS.columns, orient="row"))


def _measure(
    store: Store, model: CausalModel, tokenizer: Tokenizing, context: int, pairs: list[Shard]
) -> dict[str, Alignment]:
    from curation_platform.lab.gradient_cosines import Gradients

    gradients = Gradients(model, tokenizer, context)
    return {
        name: alignment_of(gradients.cosines(own["text"].to_list(), own["transformed"].to_list()))
        for (name,), own in pl.concat(map(store.read, pairs)).group_by("transform", maintain_order=True)
    }


def _watch(
    worker: Worker, *, exam: Exam, recipe: Recipe, seed: int, text: Text, pairs: list[Shard]
) -> tuple[LabRun, list[Checkpoint]]:
    from curation_platform.lab.regimes import Regimes

    store, seen = worker.store, {}
    vocabulary = load_vocabulary(store, exam.vocabulary)

    def regime(model: CausalModel, rows: Ids) -> Curve:
        def look(share: float) -> None:
            seen[round(share * recipe.tokens)] = _measure(store, model, vocabulary, recipe.context, pairs)

        return Regimes(recipe, exam.hardware.precision, seed).watched(model, rows, _CHECKPOINTS, look)

    run = exam.take(store, f"width {recipe.width}", recipe, seed, text.first(store, recipe.tokens), regime)
    size = run.parameters
    checkpoints = [Checkpoint(f"N={size} D={tokens}", size, tokens, found) for tokens, found in seen.items()]
    return run, checkpoints if run.losses else []


def _published(
    worker: Worker, *, model: Published, pairs: Shard, context: int, device: str
) -> tuple[int, dict[str, Alignment]]:
    loaded = model.model(worker.store, 0, device)
    found = _measure(worker.store, loaded, model.tokenizer(worker.store), min(context, model.context), [pairs])
    return sum(value.numel() for value in loaded.parameters()), found
