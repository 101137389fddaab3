import math
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from curation_platform.config import Choices, Settings, parse_choice
from curation_platform.engine.materialise import materialise, plan_of, preflight
from curation_platform.engine.request import apply_settings
from curation_platform.engine.runtime import Runtime
from curation_platform.engine.stage import Plan, Planned, Step, skipped, stage
from curation_platform.engine.tracking import Tracker
from curation_platform.errors import CurationError
from curation_platform.home import Project
from curation_platform.ingest.discovery import sort_naturally
from curation_platform.lab.findings import Findings
from curation_platform.proxy.comparison import Interval
from curation_platform.proxy.evidence import Trial
from curation_platform.proxy.runs import SELECTED, ProxyRun
from curation_platform.selection.policy import Policy
from curation_platform.stages.budget import SELECTION, budget
from curation_platform.stages.calibration import calibration
from curation_platform.stages.ensemble_scores import ensemble_scores, signal_names
from curation_platform.stages.lab.bench import CutPool, Ground, Lab, least_tokens
from curation_platform.stages.lab.runs import plain_run
from curation_platform.stages.pipeline import TO_THE_MIX
from curation_platform.stages.proxy_runs import proxy_runs
from curation_platform.stages.selection_policy import selection_policy
from curation_platform.store.branch import Branch
from curation_platform.store.manifest import Output

_HOME = "as it is"
_CHOOSE_NOTHING = ("workers", "engine", "ray", "mlflow", "store", "watch", "export", "evaluation", "lab")
# They decide which text is target, dev and test, so the dev text would no longer be unseen.
_JUDGE = ("targets", "tests")
_CHOOSE_THE_POLICY = ("policy", "proxy", "signals", "preset")
# What a bare name tries: the first of these that the home does not have.
_USUAL: dict[str, tuple[str, ...]] = {
    "dedup.allowance": ("0.05", "0.0"),
    "dedup.translations": ("remove", "link"),
    "dedup.rule": ("semdedup", "windows"),
    "dedup.scope": ("snapshot", "earlier"),
    "clean.rules": ("none", "default"),
    "mix.balance.*": ("1.0", "0.0"),
}


class _BranchTracker(Tracker):
    """Keeps a search's runs in memory. In MLflow, they and the home's would each count toward the other's policy."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime.home.mlflow, runtime.project.settings.mlflow)
        self._searches: dict[str, dict[str, Trial]] = {}

    def log(self, evidence: str, runs: list[ProxyRun], trainer: dict[str, object], dagster_run: str) -> None:
        self._searches.setdefault(evidence, {}).update(
            (run.key, Trial(run.policy, run.seed, math.nan if run.dev_bpb is None else run.dev_bpb)) for run in runs
        )

    def trials(self, evidence: str) -> dict[str, Trial]:
        return self._searches.get(evidence) or super().trials(evidence)


def _with_value(given: str, settings: Settings) -> str:
    if "=" in given:
        return given
    value: object = settings.model_dump()
    for part in given.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    known = (values for pattern, values in _USUAL.items() if fnmatchcase(given, pattern))
    usual = ("true", "false") if isinstance(value, bool) else next(known, ())
    return next((f"{given}={one}" for one in usual if one != str(value).lower()), given)


def _variants(plan: Plan) -> dict[str, tuple[Project, Choices]]:
    """Each is checked before any is built."""
    found = {}
    for given in plan.settings.lab.ablate:
        name, project = _with_value(given.strip(), plan.settings), plan.runtime.project.model_copy(deep=True)
        apply_settings(project, [change := parse_choice(name if "=" in name else f"{name}=")])
        if (section := name.partition("=")[0].partition(".")[0].strip()) in _CHOOSE_NOTHING:
            raise CurationError(f"{given} plays no part in choosing the mix, so there is nothing to ablate")
        if section in _JUDGE:
            raise CurationError(f"{section} is the text that an ablation judges by; compare two homes' evaluations")
        if "=" not in name:
            raise CurationError(f"give a setting and the value to try, as in {given}=VALUE; see docs/settings.md")
        if project.settings == plan.settings:
            raise CurationError(f"the home has {name} already; give another value")
        found[name] = project, change
    return found


def _branch(runtime: Runtime, project: Project, change: Choices) -> CutPool:
    """The mix under other settings. It keeps the home's policy, or a new search's luck would join the effect."""
    branch, sections = Branch(runtime.store), {name.partition(".")[0] for name in change}
    runtime = replace(runtime, project=project, store=branch, tracker=_BranchTracker(runtime))
    stages, chosen = TO_THE_MIX[: TO_THE_MIX.index(budget) + 1], branch.head(selection_policy.name)
    if calibration.name in sections:
        branch.retire(calibration.name)
    if "proxy" in sections:
        branch.retire(proxy_runs.name)
    for one in stages if change else ():
        preflight(runtime, one)
    for one in stages:
        if one in (proxy_runs, selection_policy) and chosen and sections.isdisjoint(_CHOOSE_THE_POLICY):
            signals = signal_names(branch.heads(ensemble_scores.name))
            if Policy(**chosen.facts["policy"]).signals <= set(signals):
                branch.make_current(chosen.model_copy(update={"pinned": True}))
                continue
        for snapshot in sort_naturally(project.snapshots) if one.partitioned else [None]:
            materialise(runtime, one, snapshot)
    return CutPool.of(plan_of(runtime, budget))


@stage(version=1, partitioned=False, preflight=_variants)
def lab_ablation(plan: Plan) -> Planned:
    """The mix under another setting, against the home's own, on paired seeds."""
    if not (variants := _variants(plan)):
        return partial(skipped, why="lab.ablate names no setting")
    # Built alike, so that the setting is all that differs even where the home is behind its own settings.
    ground = Ground.of(plan)._replace(pool=_branch(plan.runtime, plan.runtime.project, {}))
    return partial(_build, ground=ground, pools={name: _branch(plan.runtime, *one) for name, one in variants.items()})


def _build(step: Step, *, ground: Ground, pools: dict[str, CutPool]) -> Output:
    lab, found = Lab(step, ground, list(pools.values())), Findings()
    changes = {name: _changes(step, ground.pool, pool) for name, pool in pools.items()}
    arms = {name: pool for name, pool in pools.items() if any(changes[name])}
    draws = {
        name: lab.draw({SELECTED: ground.recipe.tokens}, pool=pool)
        for name, pool in ({_HOME: ground.pool} | arms if arms else {}).items()
    }
    if draws:
        recipe = lab.recipe(min(least_tokens(one, SELECTED) for one in draws.values()))
        tasks = [
            partial(plain_run, exam=lab.exam, arm=name, recipe=recipe, seed=seed, text=text)
            for name, one in draws.items()
            for seed, text in one.texts[SELECTED].items()
        ]
        lab.train("training", tasks)
    for name, (entered, left) in changes.items():
        counts = (
            f"{found.note(f'{name}.entered', entered, ',')} documents enter the mix and "
            f"{found.note(f'{name}.left', left, ',')} of its {ground.pool.cut.rows_out:,} leave"
        )
        if name in arms:
            found.sentences.append(f"With {name}, {counts}. It is {found.compare('effect', lab.runs, name, _HOME)}.")
        else:
            found.sentences.append(f"With {name}, the mix is the same, so the effect is exactly 0.")
            found.plot_difference("effect", f"{name}: same mix", Interval(0, 0, 0))
    return lab.output(found)


def _changes(step: Step, before: CutPool, after: CutPool) -> tuple[int, int]:
    """Documents that enter and leave. One that is repeated or edited otherwise does both."""
    is_edited = before.snapshots[0].tokens.arguments["edits"] != after.snapshots[0].tokens.arguments["edits"]
    with step.sql(before=before.cut.shards(SELECTION.name), after=after.cut.shards(SELECTION.name)) as db:
        kept = "select doc_id, repeats" + ", tokens" * is_edited + " from {} where selected"
        entered, left = (
            db.sql(f"select count(*) from ({kept.format(one)} except {kept.format(other)})").fetchall()[0][0]
            for one, other in (("after", "before"), ("before", "after"))
        )
    return entered, left
