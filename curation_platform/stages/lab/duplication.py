from dataclasses import replace
from functools import partial
from statistics import fmean

from curation_platform.dedup.k_eff import KEff
from curation_platform.engine.stage import Plan, Planned, Step, stage
from curation_platform.engine.worker import Worker
from curation_platform.lab.duplication import FRESH, POOL, Corpus, draw_with_replacement, duplication_findings
from curation_platform.lab.findings import LabRun
from curation_platform.models.recipe import Recipe
from curation_platform.proxy.runs import RANDOM_CLEAN
from curation_platform.stages.evaluation_data import Text
from curation_platform.stages.lab.bench import Ground, Lab
from curation_platform.stages.lab.runs import LONGEST_CONTEXTS, Exam
from curation_platform.stages.semantic_diversity import semantic_diversity
from curation_platform.store.manifest import Manifest, Output
from curation_platform.store.store import Store
from curation_platform.store.tables import SEMANTIC_DIVERSITY

_QUARTERS = (1, 2, 3, 4)  # Of `lab.tokens`, for each of the four widths.
_DRAWS_A_DOCUMENT = (8, 5, 3, 2, 1)


@stage(version=1, partitioned=False)
def lab_duplication(plan: Plan) -> Planned:
    """Training on finite pools of documents, the plane law, and the loss that repetition would cost this corpus."""
    ground = Ground.of(plan, plan.settings.lab.grid_seeds)
    measured = [plan.input(semantic_diversity, name) for name in ground.pool.cut.facts["snapshots"]]
    largest = max(measured, key=lambda one: one.rows_in)
    return partial(_build, ground=ground, diversity=largest, compute=plan.settings.lab.compute)


def _build(step: Step, *, ground: Ground, diversity: Manifest, compute: float | None) -> Output:
    lab, longest = Lab(step, ground), LONGEST_CONTEXTS * ground.recipe.context
    texts = lab.draw_openings({RANDOM_CLEAN: ground.recipe.tokens}).texts[RANDOM_CLEAN]
    lengths = [list(map(len, text.first(step.store, text.tokens, longest))) for text in texts.values()]
    length, fewest = fmean(map(fmean, lengths)), min(map(len, lengths))
    recipe = lab.recipe(min(map(sum, lengths)), parts=4)
    for width, quarters in zip(ground.widths, _QUARTERS, strict=True):
        own = replace(recipe, width=width, tokens=quarters * recipe.tokens // 4)
        pools = {min(max(1, round(own.tokens / length / draws)), fewest) for draws in _DRAWS_A_DOCUMENT}
        tasks = [
            partial(_run, exam=lab.exam, recipe=own, seed=seed, text=text, pool=pool)
            for pool in (None, *sorted(pools))
            for seed, text in texts.items()
        ]
        lab.train(f"training on {own.tokens:,} tokens", tasks)
    uncut = sum(text.tokens for text in texts.values()) / sum(map(sum, lengths))
    size = _k_eff(step.store, diversity)
    corpus = Corpus(size, uncut, ground.pool.cut.facts["tokens"]) if size else None
    return lab.output(duplication_findings(lab.runs, corpus, compute))


def _k_eff(store: Store, diversity: Manifest) -> KEff | None:
    rows = (
        store.read(shard, "k_eff", "k_eff_low", "k_eff_high") for shard in diversity.shards(SEMANTIC_DIVERSITY.name)
    )
    # The whole snapshot comes first. A bound of 1 says nothing.
    return next((size for one in rows if (size := KEff(*one.row(0))).known > 1 or size.bound != "at least"), None)


def _run(worker: Worker, *, exam: Exam, recipe: Recipe, seed: int, text: Text, pool: int | None) -> LabRun:
    documents = text.first(worker.store, text.tokens if pool else recipe.tokens, LONGEST_CONTEXTS * recipe.context)
    if pool is None:
        return exam.take(worker.store, FRESH, recipe, seed, documents)
    drawn = draw_with_replacement(documents[:pool], recipe.tokens, seed)
    return exam.take(worker.store, f"{pool} documents", recipe, seed, drawn)._replace(measures={POOL: pool})
