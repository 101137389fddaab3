"""What a home has measured that a budget can be planned from."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from curation_platform.engine.runtime import Runtime
from curation_platform.lab.findings import HELD_OUT
from curation_platform.lab.scaling import as_interval, kept
from curation_platform.models.recipe import Recipe
from curation_platform.proxy.comparison import Interval, Multiplier
from curation_platform.proxy.runs import RANDOM_CLEAN, SELECTED, ProxyRun
from curation_platform.stages.lab.bench import findings_of
from curation_platform.stages.reference import Reference
from curation_platform.store.manifest import Manifest, shards_in
from curation_platform.store.store import Store
from curation_platform.store.tables import EVALUATION_DIFFERENCES, LAB_RUNS, TOKEN_MULTIPLIERS

_GROUPS = {
    "cleaning": ("raw_documents", "token_counts", "contamination", "quality_signals"),
    "dedup": ("text_duplicates", "embeddings", "dedup_clusters"),
    "loss": ("calibration", "loss_scores"),
    "influence": ("influence_scores", "classifier_scores"),
    "ensemble": (
        "host_centrality",
        "topics",
        "semantic_diversity",
        "custom_scores",
        "ensemble_scores",
        "proxy_runs",
        "budget",
        "final_mix",
    ),
}
_ONCE = ("calibration", "topics", "proxy_runs")


class Throughput(NamedTuple):
    seconds: dict[str, tuple[float, float]]  # By group: once, and for each clean, distinct token.
    pool_tokens: int
    raw_tokens: int
    keep: float
    training_flops: float | None  # A second, of the whole machine.
    multipliers: dict[float, Interval]  # By kept share.
    parameters: int  # Of the runs behind the multipliers.
    tokens: int


def throughput(runtime: Runtime) -> Throughput | None:
    store = runtime.store
    if (cut := store.head("budget")) is None or not cut.facts["tokens"]:
        return None
    heads = [head for head in store.heads() if head.snapshot in (None, *cut.facts["snapshots"])]
    scored = [head.facts["tokens"] for head in heads if head.asset == "ensemble_scores"]
    # After `curate forget`, or while calibration is made again, the results do not describe one mix.
    if len(scored) < len(cut.facts["snapshots"]) or not store.head("calibration"):
        return None
    pool = sum(scored)
    raw = sum(int(store.read(shard, "tokens")["tokens"].sum()) for shard in shards_in(heads, "token_counts"))
    # A result that reused stored measures took little time, so the longest build of each step stands for it.
    longest = {(head.asset, head.snapshot): 0.0 for head in heads if "why" not in head.arguments}
    builds = store.manifests()
    ablations = {one.work.run_id for one in builds if one.asset == "lab_ablation"}  # They build under other settings.
    for made in builds:
        if (made.asset, made.snapshot) in longest and (made in heads or made.work.run_id not in ablations):
            longest[made.asset, made.snapshot] = max(longest[made.asset, made.snapshot], made.work.seconds)
    spent = defaultdict[str, float](float)
    for (asset, _), seconds in longest.items():
        spent[asset] += seconds
    groups = {
        name: (
            sum(spent[one] for one in own if one in _ONCE),
            sum(spent[one] for one in own if one not in _ONCE) / pool,
        )
        for name, own in _GROUPS.items()
    }
    keep, rate = min(1, cut.facts["tokens"] / pool), _training_rate(store, heads, pool)
    evidence = {head.asset: head for head in heads if (cut.asset, None, cut.fingerprint) in head.inputs}
    return Throughput(
        groups, pool, raw, keep, rate and rate * runtime.pool.workers, *_multipliers(store, evidence, keep)
    )


def _training_rate(store: Store, heads: list[Manifest], pool_tokens: int) -> float | None:
    """One worker's FLOPs a second, as 6·N·D: the fastest run's of the lab or the search, or else calibration's."""
    by_asset = {head.asset: head for head in heads}
    calibrated = by_asset["calibration"]

    def flops(recipe: Recipe) -> float:
        vocabulary: int = calibrated.arguments["settings"]["vocabulary"]
        return 6.0 * recipe.width * (vocabulary + 12 * recipe.layers * recipe.width) * recipe.tokens

    rates = [
        6 * size * tokens / seconds
        for shard in shards_in(heads, LAB_RUNS.name)
        for size, tokens, seconds in store.read(shard)
        .drop_nulls(HELD_OUT)
        .select("parameters", "tokens", "seconds")
        .rows()
    ]
    if (search := by_asset.get("proxy_runs")) and (trainer := search.facts.get("trainer")):
        recipe = Recipe(*(trainer[name] for name in ("width", "layers", "context", "tokens")))
        rates += (
            flops(recipe) / (one.finished - one.started)
            for one in map(ProxyRun._make, search.facts["runs"])
            if one.dev_bpb
        )
    if not rates and (seconds := calibrated.facts.get("training_seconds")):
        # Each fold's model reads at most its half of the text.
        recipes = (one.recipe for one in Reference.trained(calibrated).values())
        return sum(2 * flops(replace(one, tokens=min(one.tokens, pool_tokens // 2))) for one in recipes) / float(
            seconds
        )
    return max(rates, default=None)


def _multipliers(store: Store, evidence: dict[str, Manifest], keep: float) -> tuple[dict[float, Interval], int, int]:
    """The sweep's. The evaluation's is left out of any choice among them, or test text would steer the kept share."""
    if scaling := evidence.get("lab_scaling"):
        numbers = findings_of(store, scaling).numbers
        found = {
            float(name.split()[1].removesuffix(".multiplier")): one
            for name, one in numbers.items()
            if name.endswith(".multiplier")
        }
        if found:
            runs = store.read(scaling.shards(LAB_RUNS.name)[0], "arm", "parameters", "tokens")
            _, parameters, tokens = runs.filter(arm=kept(min(found))).row(0)
            return found, parameters, tokens
    if (evaluation := evidence.get("evaluation")) and (shards := evaluation.shards(TOKEN_MULTIPLIERS.name)):
        for _, *row in store.read(shards[0]).filter(arm=SELECTED).rows():
            facts, (differences,) = evaluation.facts, evaluation.shards(EVALUATION_DIFFERENCES.name)
            against = store.read(differences).filter(scope="all", name="target", arm=SELECTED, baseline=RANDOM_CLEAN)
            multiplier = as_interval(Multiplier(*row), "".join(against["verdict"]))
            return {keep: multiplier}, facts["parameters"], facts["tokens"]
    return {}, 0, 0
