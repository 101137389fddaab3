from dataclasses import asdict, replace
from functools import partial

from pydantic import TypeAdapter

from curation_platform.engine.calls import describe
from curation_platform.engine.stage import Plan, Planned, Step, skipped, stage
from curation_platform.engine.worker import Worker
from curation_platform.hashing import digest
from curation_platform.models.hardware import Hardware
from curation_platform.proxy.candidates import space_of
from curation_platform.proxy.profiles import Profile
from curation_platform.proxy.runs import ProxyRun
from curation_platform.proxy.search import Search
from curation_platform.proxy.settings import ProxySettings
from curation_platform.selection.policy import Policy
from curation_platform.selection.settings import Budget
from curation_platform.stages.calibration import calibration
from curation_platform.stages.ensemble_scores import ensemble_scores, score_digests, signal_names
from curation_platform.stages.evaluation_text import SPLITS, evaluation_text, has_target
from curation_platform.stages.pretrained import hardware
from curation_platform.stages.proxy_trial import Bench, pool_shard, profile_policies, train_proxy
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.stages.reference import Reference
from curation_platform.stages.removed import REMOVED, removed_documents
from curation_platform.stages.sampling import sampled_shards
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.tables import DOCUMENTS

_RUNS = TypeAdapter(list[ProxyRun])
_POOL_FACTOR = 4  # A policy selects this many times what a run reads, so that seeds differ in their data too.
_MIN_TOKENS = 5_000
# A smaller share needs too large a pool, and a larger leaves policies too little to differ in.
_LEAST_KEEP, _MOST_KEEP = 0.01, 0.8
_PROFILES_A_TASK = 8


@stage(version=3, partitioned=False, readable_from=3)
def proxy_runs(plan: Plan) -> Planned:
    """A search in rounds: small models train on what policies select, and a regressor on their loss proposes more."""
    if "search" in plan.settings.skip:
        return partial(skipped, why="--skip search")
    target = plan.input(evaluation_text)
    if not has_target(target):
        return partial(skipped, why="no --target")
    if (reference := Reference.of(plan.input(calibration))) is None:
        return partial(skipped, why="there are no reference models")
    settings, (dev,) = plan.settings.proxy, target.shards(SPLITS["dev"].name)
    asked = partial(
        _build,
        vocabulary=reference.vocabulary,
        dev=dev,
        settings=settings,
        hardware=hardware(plan),
        seed=plan.settings.seed,
    )
    scores = {name: plan.input(ensemble_scores, name) for name in plan.completed(ensemble_scores)}

    def search_on(names: list[str], limit: Budget) -> partial[Output]:
        snapshots = [(plan.input(raw_documents, name), scores[name]) for name in names]
        return partial(asked, snapshots=snapshots, target=target, limit=limit)

    # A search stands while its question, and the scores that it drew on, are unchanged. A new snapshot, budget or
    # test text does not repeat it.
    previous = plan.previous
    if (
        previous
        and (data := previous.facts.get("data"))
        and previous.code_version == plan.stage.version
        and data.items() <= score_digests(list(scores.values())).items()
        and previous.arguments | describe(asked.keywords) == previous.arguments
    ):
        _log_again(plan, previous)
        return search_on(list(data), Budget(**previous.arguments["limit"]))
    if plan.settings.policy != "search":
        return partial(skipped, why="the policy is pinned")
    work = search_on(list(scores), Budget(keep=settings.keep) if settings.keep else plan.settings.budget)
    if stored := plan.store.manifest(plan.stage.name, plan.stage.fingerprint(None, work)):
        _log_again(plan, stored)
    return work


def _log_again(plan: Plan, search: Manifest) -> None:
    """MLflow can lack a stored search: its database was lost, or the search was an ablation's."""
    if facts := search.facts:
        runs = _RUNS.validate_python(facts["runs"])
        plan.runtime.tracker.log(facts["evidence"], runs, facts["trainer"], search.work.run_id)


def _build(
    step: Step,
    *,
    snapshots: list[tuple[Manifest, Manifest]],
    target: Manifest,
    limit: Budget,
    vocabulary: str,
    dev: Shard,
    settings: ProxySettings,
    hardware: Hardware,
    seed: int,
) -> Output:
    scores = [found for _, found in snapshots]
    if not (signals := signal_names(scores)):
        return skipped(step, why="there are no signals to weigh")
    keep = settings.keep or _share_to_search_at(limit, settings, sum(found.facts["tokens"] for found in scores))
    pool, pool_tokens = _tokenise_pool(step, snapshots, vocabulary, _POOL_FACTOR * settings.tokens / keep, seed)
    # No run repeats data, so a small corpus shortens them all alike.
    recipe = replace(settings.recipe, tokens=min(settings.tokens, int(0.9 * keep * pool_tokens)))
    if recipe.tokens < min(_MIN_TOKENS, settings.tokens):
        return skipped(step, why=f"a proxy would get {recipe.tokens:,} tokens, and needs {_MIN_TOKENS:,}")
    bench = Bench(pool, keep, vocabulary, recipe, hardware, dev, settings.dev_tokens)
    evidence = digest(step.stage.version, describe(bench))
    trainer = {**asdict(recipe), **asdict(hardware), "keep": keep}
    log = partial(step.runtime.tracker.log, evidence, trainer=trainer, dagster_run=step.runtime.run_id)
    seeds = range(seed * settings.seeds, (seed + 1) * settings.seeds)

    def train(label: str, trials: list[tuple[str, Policy, int]]) -> list[ProxyRun]:
        tasks = [partial(train_proxy, bench=bench, role=role, policy=one, seed=seed) for role, one, seed in trials]
        return step.map(label, tasks, lambda run: log([run]))

    def profile(policies: list[Policy]) -> list[tuple[Profile, bool]]:
        task = partial(profile_policies, bench=bench, signals=signals, seed=seeds[0])
        tasks = [
            partial(task, policies=policies[at : at + _PROFILES_A_TASK])
            for at in range(0, len(policies), _PROFILES_A_TASK)
        ]
        return [found for part in step.map("weighing proposals", tasks) for found in part]

    def carried_over(worker: Worker, *, evidence: str) -> list[Policy]:
        """Asked once, so that a search that resumes makes the same proposals."""
        return list(filter(None, [step.runtime.tracker.best_elsewhere(evidence)]))

    search = Search(space_of(bench.scores(step.store), signals), settings, seeds, train, profile)
    search.run(step.worker.run(partial(carried_over, evidence=evidence)))
    log(search.runs)
    policies, failed = len({run.policy.id for run in search.runs}), sum(run.dev_bpb is None for run in search.runs)
    return Output(
        rows_in=sum(shard.rows for shard in pool),
        rows_out=len(search.runs),
        summary=f"{len(search.runs)} runs of {recipe.tokens:,} tokens, over {policies} policies that keep {keep:.1%}"
        + f"; {failed} failed" * bool(failed),
        facts={
            "evidence": evidence,
            "data": score_digests(scores),
            "trainer": trainer,
            "first_seed": seeds[0],
            "runs": _RUNS.dump_python(search.runs, mode="json"),
            "profiles": {run.policy.id: search.profiles[run.policy.id] for run in search.runs},
        },
    )


def _share_to_search_at(limit: Budget, settings: ProxySettings, pool_tokens: int) -> float:
    """The budget's, since the best policy depends on how choosy it can be; widened if that would starve the runs."""
    asked, full_run = (
        tokens / max(pool_tokens, 1) for tokens in (limit.tokens or limit.keep * pool_tokens, settings.tokens)
    )
    return round(min(max(asked, min(full_run, Budget().keep), _LEAST_KEEP), _MOST_KEEP), 4)


def _tokenise_pool(
    step: Step, snapshots: list[tuple[Manifest, Manifest]], vocabulary: str, wanted: float, seed: int
) -> tuple[list[Shard], int]:
    # Documents seldom average under 100 tokens, so these shards hold enough.
    shards = sampled_shards((shard for _, found in snapshots for shard in found.shards()), int(wanted / 100), seed)
    if not shards:
        return [], 0
    held = sum(int(step.store.read(shard, "tokens")["tokens"].sum()) for shard in shards)
    documents = {key: shard for raw, _ in snapshots for key, shard in raw.by_id(DOCUMENTS.name).items()}
    tokenise = partial(pool_shard, vocabulary=vocabulary, share=min(1.0, round(wanted / max(held, 1), 6)), seed=seed)
    made_from = step.store.lineage(found for _, found in snapshots)
    if len(gone := removed_documents(step.store, step.runtime.home.spill, made_from, step.runtime.project.removals)):
        tokenise = partial(tokenise, removed=step.store.write(REMOVED, "", gone))
    results = step.map("tokenising", [partial(tokenise, documents=documents[one.id], scores=one) for one in shards])
    return [shard for shard, _ in results], sum(tokens for _, tokens in results)
