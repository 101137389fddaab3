from dataclasses import replace
from functools import partial
from typing import NamedTuple

import duckdb
import polars as pl

from curation_platform.engine.stage import Plan, Planned, Step, stage
from curation_platform.engine.worker import Worker
from curation_platform.errors import CurationError
from curation_platform.lab.findings import HELD_OUT, Findings
from curation_platform.lab.widening import Writer
from curation_platform.models.hub import Pretrained
from curation_platform.models.resident import resident
from curation_platform.scoring.settings import ScoringSettings
from curation_platform.stages.calibration import calibration
from curation_platform.stages.evaluation_data import OFF_TARGET, Draws
from curation_platform.stages.evaluation_text import SPLITS, evaluation_text, has_target
from curation_platform.stages.influence_scores import aim
from curation_platform.stages.lab.bench import Ground, Lab, least_tokens
from curation_platform.stages.lab.collapse import measure_collapse
from curation_platform.stages.lab.reselection import Judge
from curation_platform.stages.lab.source import BARE_TEXTS, Comparison, Widening
from curation_platform.stages.lab.vectors import STREAM, Meaning
from curation_platform.stages.pretrained import device_of, pretrained
from curation_platform.stages.reference import AnyReference, Reference, load_vocabulary, loss_measure
from curation_platform.stages.reference_choice import references
from curation_platform.store.manifest import Manifest, Output, Shard

WIDENED = "_widened"
_SAMPLE_FACTOR = 32  # Times `lab.documents` are compared.
_SAMPLE_LENGTH = 4  # Times `lab.tokens` are drawn to find them.
_LEAST_DOCUMENTS = 8
_NATURAL = "select doc_id from documents where kind != 'synthetic'"


class Influence(NamedTuple):
    calibrated: Manifest
    reference: AnyReference
    settings: ScoringSettings
    target: Shard | None  # With none, it is taken toward natural text.


def _source(plan: Plan) -> str | None:
    sources = (one for own in plan.runtime.project.snapshots.values() for one in own.values())
    names, asked = sorted({one.name for one in sources if one.kind == "synthetic"}), plan.settings.lab.source
    if (asked and asked not in names) or (
        not names and (plan.settings.lab.generator or not plan.settings.lab.generations)
    ):
        raise CurationError(
            f"the home has no synthetic source{f' named {asked}' if asked else ''}; "
            "add one with `curate run --source NAME=PATH:synthetic`"
        )
    if not asked and len(names) > 1:
        raise CurationError(f"the home has the synthetic sources {', '.join(names)}; choose one with --source")
    return asked or next(iter(names), None)


def _load(worker: Worker, *, model: Pretrained, device: str) -> bool:
    return bool(resident(Writer, model, device))


@stage(version=1, partitioned=False, preflight=_source)
def lab_synthetic(plan: Plan) -> Planned:
    """A synthetic source against natural text, selected again and widened; and collapse over generations."""
    lab, source, ground = plan.settings.lab, _source(plan), Ground.of(plan)
    calibrated, items = plan.input(calibration), plan.input(evaluation_text)
    if (meaning := Meaning.of(plan, ground.pool)) is None:
        raise CurationError("this experiment needs embeddings, which the home skips")
    if not (models := references(plan, calibrated)):
        raise CurationError("this experiment needs a reference model, and the home skips loss and influence")
    if isinstance(models[0], Reference) and not models[0].folds.natural_only:
        raise CurationError(
            "the reference models trained on synthetic text; add natural text, and `curate recalibrate`"
        )
    widening = Widening(pretrained(plan, lab.generator), lab.language, lab.documents) if lab.generator else None
    if widening:
        plan.run(f"loading {lab.generator}", partial(_load, model=widening.generator, device=device_of(plan)))
    target = items.shards(SPLITS["target"].name)[0] if has_target(items) else None
    return partial(
        _build,
        ground=ground,
        meaning=meaning,
        influence=Influence(calibrated, models[0], plan.settings.scoring, target),
        source=source,
        documents=_SAMPLE_FACTOR * lab.documents,
        generations=lab.generations,
        widening=widening,
    )


def _build(
    step: Step,
    *,
    ground: Ground,
    meaning: Meaning,
    influence: Influence,
    source: str | None,
    documents: int,
    generations: int,
    widening: Widening | None,
) -> Output:
    lab, found, tables = Lab(step, ground), Findings(), {}
    _judge_by_natural_text(lab, meaning)
    own = (
        f"select doc_id from documents where kind = 'synthetic' and source = {duckdb.ConstantExpression(source or '')}"
    )
    queries = {"natural": f"{STREAM} and doc_id in ({_NATURAL})"} | (
        {"source": f"{STREAM} and doc_id in ({own})"} if source else {}
    )
    draws = lab.draw(dict.fromkeys(queries, _SAMPLE_LENGTH * ground.recipe.tokens), queries=queries, seeds=1)
    natural = _documents(lab, meaning, draws, "natural")
    if not (items := influence.target):
        # Apart from the documents that are scored, since each would help itself.
        natural, aimed_at = natural[: -len(natural) // 4], natural[-len(natural) // 4 :]
        items = step.store.write(BARE_TEXTS, "", aimed_at)
    (target,), _ = aim(
        step, influence.calibrated, influence.reference, {"": items}, influence.settings, ground.hardware
    )
    judge = Judge(loss_measure("loss", influence.reference, influence.settings.windows, ground.hardware.device), target)
    if source:
        if len(rows := _documents(lab, meaning, draws, "source")) < _LEAST_DOCUMENTS:
            raise CurationError(
                f"{source} has {len(rows)} documents that pass cleaning, and it takes {_LEAST_DOCUMENTS}"
            )
        comparison = Comparison(lab, found, meaning, judge, natural.head(documents), rows.head(documents))
        comparison.describe(source)
        tables = {WIDENED: [comparison.widen(widening, ground.seeds[0])]} if widening else {}
    else:
        found.sentences.append("The home has no synthetic source, so only collapse is measured.")
    if generations:
        distinct = f"from ({STREAM}) semi join pool using (doc_id) where doc_id in ({_NATURAL})"
        # Half of the usual run, since writing and scoring cost more than training.
        draws = lab.draw({"natural": ground.recipe.tokens // 2}, queries={"natural": distinct})
        recipe = lab.recipe(2 * least_tokens(draws, "natural"), parts=2)
        half = replace(recipe, tokens=recipe.tokens // 2)
        measure_collapse(lab, found, half, draws.texts["natural"], judge, generations)
    found.sentences.append(f"Influence is toward {'the target' if influence.target else 'natural text'}.")
    output = lab.output(found)
    output.tables |= tables
    return output


def _judge_by_natural_text(lab: Lab, meaning: Meaning) -> None:
    kinds = meaning.look_up(lab.step, lab.ground.pool, pl.DataFrame({"doc_id": lab.held_out}))["kind"]
    if (rows := lab.step.store.read(lab.exam.texts[HELD_OUT]).filter(kinds != "synthetic")).is_empty():
        raise CurationError("the corpus has too little natural text: none of the held-out documents is natural")
    lab.exam.texts[HELD_OUT] = lab.step.store.write(OFF_TARGET, "", rows)


def _documents(lab: Lab, meaning: Meaning, draws: Draws, arm: str) -> pl.DataFrame:
    """With their text as the mix would give it, so that a generator is shown no address that is masked."""
    (text,), store = draws.texts[arm].values(), lab.step.store
    texts = map(load_vocabulary(store, lab.exam.vocabulary).decode, text.first(store, text.tokens + 1))
    rows = meaning.look_up(lab.step, lab.ground.pool, draws.picks.filter(arm=arm))
    return rows.select("host", "embedding", text=pl.Series(list(texts), dtype=pl.String))
