import time
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean

import polars as pl

from curation_platform.config import read_policy
from curation_platform.engine.calls import describe
from curation_platform.engine.stage import Plan, Planned, Step, skipped, stage
from curation_platform.engine.worker import Worker
from curation_platform.errors import CurationError
from curation_platform.hashing import digest
from curation_platform.ingest.evaluation import MIN_SPLIT_BYTES
from curation_platform.models.hardware import Hardware
from curation_platform.models.recipe import Recipe
from curation_platform.proxy.runs import BUILT_IN_ARMS, ArmRun, TaskResult
from curation_platform.proxy.settings import EvaluationSettings
from curation_platform.selection.policy import Policy
from curation_platform.selection.presets import preset
from curation_platform.stages.budget import budget
from curation_platform.stages.calibration import calibration
from curation_platform.stages.ensemble_scores import signal_names
from curation_platform.stages.evaluation_data import LADDER, Arms, Snapshot, Text, draw_arms, target_languages
from curation_platform.stages.evaluation_results import tabulate
from curation_platform.stages.evaluation_text import CHOICES, SPLITS, evaluation_text
from curation_platform.stages.pretrained import hardware
from curation_platform.stages.proxy_model import bits_per_byte, losses_by_task, train_on
from curation_platform.stages.reference import Reference, load_vocabulary
from curation_platform.stages.selection_policy import applicable_policy, selection_policy
from curation_platform.store.manifest import Manifest, Output, Shard

_FIRST_SEED = 2**31  # Far from a search's seeds, in the 32 bits that PyTorch keeps.
_MIN_TOKENS = 1000


@dataclass(frozen=True)
class Exam:
    """What all the arms share."""

    vocabulary: str
    hardware: Hardware
    test: Shard
    choices: Shard
    off_target: Shard
    test_tokens: int
    accuracy_from: int


def _check_arms(plan: Plan) -> None:
    settings = plan.settings
    if not (settings.targets or settings.tests):
        raise CurationError("there is no text to evaluate on; give --test, or --target")
    names = [Path(arm).stem for arm in settings.evaluation.arms]
    for arm, name in zip(settings.evaluation.arms, names, strict=True):
        read_policy(arm, [])
        if name in (*BUILT_IN_ARMS, LADDER) or names.count(name) > 1:
            raise CurationError(f"there is an arm named {name} already")
        if arm == "semdedup":
            raise CurationError("semdedup changes the pool and not the ranking; evaluate it in a home of its own")


@stage(version=1, partitioned=False, preflight=_check_arms)
def evaluation(plan: Plan) -> Planned:
    """The mix against random, DSIR and its own reverse: small models on fresh paired seeds, scored on test text."""
    if not (plan.settings.targets or plan.settings.tests):
        return partial(skipped, why="no --target or --test")
    _check_arms(plan)
    cut, items, settings = plan.input(budget), plan.input(evaluation_text), plan.settings
    (test,) = items.shards(SPLITS["test"].name)
    if (size := plan.store.read(test, "text")["text"].str.len_bytes().sum()) < MIN_SPLIT_BYTES:
        raise CurationError(
            f"the test text has {size:,} bytes of the {MIN_SPLIT_BYTES:,} needed; give more with --test"
        )
    if (reference := Reference.of(plan.input(calibration))) is None:
        raise CurationError(f"evaluation needs calibration's tokenizer, which was {plan.input(calibration).summary}")
    snapshots = Snapshot.under(plan, cut)
    signals = signal_names([one.scores for one in snapshots])
    others = {"dsir": preset("dsir", signals)} if "dsir" in signals else {}
    others |= {
        Path(arm).stem: applicable_policy(arm, signals, "; --arm none drops it") for arm in settings.evaluation.arms
    }
    # What the user asked of the mix holds in every arm that selects.
    policies = others | {"reversed": Policy(**plan.input(selection_policy).facts["policy"]).reversed()}
    return partial(
        _build,
        snapshots=snapshots,
        cut=cut,
        items=items,
        policies={name: policy.under(settings.mix) for name, policy in policies.items()},
        vocabulary=reference.vocabulary,
        recipe=settings.evaluation.recipe(settings.proxy.recipe),
        settings=settings.evaluation.model_copy(update={"arms": ()}),
        hardware=hardware(plan),
        seed=settings.seed,
    )


def _build(
    step: Step,
    *,
    snapshots: list[Snapshot],
    cut: Manifest,
    items: Manifest,
    policies: dict[str, Policy],
    vocabulary: str,
    recipe: Recipe,
    settings: EvaluationSettings,
    hardware: Hardware,
    seed: int,
) -> Output:
    (test,), (choices,) = items.shards(SPLITS["test"].name), items.shards(CHOICES.name)
    languages = step.run("reading the test text", partial(target_languages, items=test))
    seeds = range(first := _FIRST_SEED + 1000 * seed, first + settings.seeds)
    arms = [arm for arm in dict.fromkeys([*BUILT_IN_ARMS, *policies]) if arm != "dsir" or arm in policies]
    wanted = dict.fromkeys(arms, recipe.tokens) | ({LADDER: settings.ladder * recipe.tokens} if settings.ladder else {})
    asked = Arms(wanted, seeds, policies, languages=languages)
    texts, off_target, *_ = draw_arms(step, snapshots, cut, asked, vocabulary)
    # No run repeats data that its mix does not, so a small mix shortens them all alike.
    least, smallest = min((text.tokens, arm) for arm in arms for text in texts[arm].values())
    if least < _MIN_TOKENS:
        raise CurationError(
            f"the arm {smallest} has {least:,} tokens, and a run needs {_MIN_TOKENS:,}; raise the budget"
        )
    shortened_by = smallest if least < recipe.tokens else None
    recipe = replace(recipe, tokens=min(recipe.tokens, least) // recipe.context * recipe.context)
    exam = Exam(vocabulary, hardware, test, choices, off_target, settings.test_tokens, settings.accuracy_from)
    name, trainer = digest(cut.fingerprint, describe(exam), asdict(recipe)), asdict(recipe) | asdict(hardware)

    def run_all(label: str, wanted: list[str], factor: int = 1) -> list[ArmRun]:
        longer = replace(recipe, tokens=factor * recipe.tokens)
        tasks = [
            partial(_run_arm, exam=exam, recipe=longer, arm=arm, text=text, seed=seed)
            for arm in wanted
            for seed, text in texts[arm].items()
        ]
        runs = step.map(label, tasks)
        step.runtime.tracker.log_evaluation(name, runs, trainer, step.runtime.run_id)
        return runs

    runs, factor = run_all("training the arms", arms), 1
    best = min(_mean_loss([run for run in runs if run.arm == arm]) for arm in arms)
    while factor <= settings.ladder and all(text.tokens >= factor * recipe.tokens for text in texts[LADDER].values()):
        runs += (rung := run_all(f"training on {factor}× random tokens", [LADDER], factor))
        # A rung that is clearly past the best arm ends the ladder: the next would cost more than all before it.
        if factor > 1 and all(run.target_bpb is not None and run.target_bpb < best for run in rung):
            break
        factor *= 2
    output = tabulate(step.store, runs, recipe.tokens, settings.capabilities)
    output.facts |= {"evidence": name, "languages": languages, "test": test.key, "seeds": settings.seeds}
    output.facts["shortened_by"] = shortened_by
    return output


def _mean_loss(runs: list[ArmRun]) -> float:
    return fmean([run.target_bpb for run in runs if run.target_bpb is not None] or [float("inf")])


def _run_arm(worker: Worker, *, exam: Exam, recipe: Recipe, arm: str, text: Text, seed: int) -> ArmRun:
    from curation_platform.models.choices import likeliest

    store, started = worker.store, time.time()
    vocabulary = load_vocabulary(store, exam.vocabulary)
    scorer, curve, parameters = train_on(text.first(store, recipe.tokens), vocabulary, recipe, exam.hardware, seed)
    run = ArmRun(arm, seed, recipe.tokens, parameters, None, None, {}, curve, started, time.time())
    if scorer is None:
        return run
    losses, off_target = (
        losses_by_task(scorer, vocabulary, recipe.context, store.read(items), exam.test_tokens)
        for items in (exam.test, exam.off_target)
    )
    tasks = {task: TaskResult(*loss) for task, loss in losses.items()}
    for (task,), rows in store.read(exam.choices).group_by("task") if parameters >= exam.accuracy_from else ():
        if task in tasks:
            questions = [list(zip(*pair, strict=True)) for pair in rows.select("prompts", "answers").rows()]
            right = rows["gold"] == pl.Series(likeliest(scorer, vocabulary, recipe.context, questions))
            chance = fmean(1 / len(choices) for choices in questions)
            tasks[task] = tasks[task]._replace(questions=len(rows), accuracy=fmean(right), chance=chance)
    return run._replace(
        target_bpb=bits_per_byte(losses.values()), off_target_bpb=bits_per_byte(off_target.values()), tasks=tasks
    )
