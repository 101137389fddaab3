"""The tasks of a search: tokenise a shard of the pool, see what policies select of it, and train one proxy."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import duckdb
import polars as pl

from curation_platform.engine.worker import Worker
from curation_platform.hashing import unit_hash
from curation_platform.models.hardware import Hardware
from curation_platform.models.recipe import Recipe
from curation_platform.proxy.profiles import Profile, profile_of
from curation_platform.proxy.runs import ProxyRun
from curation_platform.selection.cut import select
from curation_platform.selection.policy import Policy
from curation_platform.selection.settings import Budget
from curation_platform.stages.proxy_model import bits_per_byte, losses_by_task, token_ids, train_on
from curation_platform.stages.reference import load_vocabulary
from curation_platform.store.manifest import Shard
from curation_platform.store.store import Store
from curation_platform.store.tables import Table

_LONGEST_CHARACTERS = 100_000  # One book must not be a whole proxy run.
_PROFILED_DOCUMENTS = 30_000


@dataclass(frozen=True)
class Bench:
    """Everything but the policy and the seed. Only runs on one bench can be compared."""

    pool: list[Shard]
    keep: float
    vocabulary: str
    recipe: Recipe
    hardware: Hardware
    dev: Shard
    dev_tokens: int

    def scores(self, store: Store) -> pl.DataFrame:
        shards = (pl.scan_parquet(store.file(shard.key)).drop("ids").collect() for shard in self.pool)
        return pl.concat(shards, how="diagonal")


def pool_shard(
    worker: Worker,
    *,
    documents: Shard,
    scores: Shard,
    vocabulary: str,
    share: float,
    seed: int,
    removed: Shard | None = None,
) -> tuple[Shard, int]:
    """A seeded share of the shard's survivors, with their scores and token ids; and how many tokens."""
    rows = worker.store.read(scores)
    if removed:
        rows = rows.join(worker.store.read(removed), on="doc_id", how="anti", maintain_order="left")
    rows = rows.filter(pl.Series([unit_hash(doc_id, seed) < share for doc_id in rows["doc_id"]], dtype=pl.Boolean))
    texts = rows.join(worker.store.read(documents, "doc_id", "text"), on="doc_id", maintain_order="left")["text"]
    ids = token_ids(worker.store, vocabulary, texts.str.head(_LONGEST_CHARACTERS))
    rows = rows.with_columns(ids, tokens=ids.list.len())
    return worker.store.write(Table("_pool", dict(rows.schema)), documents.id, rows), int(rows["tokens"].sum())


def profile_policies(
    worker: Worker, *, bench: Bench, signals: list[str], policies: list[Policy], seed: int
) -> list[tuple[Profile, bool]]:
    """Each one's profile, and whether it fills the budget."""
    pool = bench.scores(worker.store).sort("doc_id").head(_PROFILED_DOCUMENTS)
    wanted = bench.keep * int(pool["tokens"].sum())
    chosen = _selections(pool, policies, bench.keep, seed)
    return [(profile_of(rows, pool, signals), rows["tokens"].sum() >= 0.99 * wanted) for rows in chosen]


def train_proxy(worker: Worker, *, bench: Bench, role: str, policy: Policy, seed: int) -> ProxyRun:
    store, started = worker.store, time.time()
    (chosen,) = _selections(bench.scores(store), [policy], bench.keep, seed)
    parts = (
        store.read(one, "doc_id", "ids").join(chosen, on="doc_id", how="semi", maintain_order="left")
        for one in bench.pool
    )
    vocabulary = load_vocabulary(store, bench.vocabulary)
    documents = (ids.to_numpy() for part in parts for ids in part["ids"])
    scorer, curve, _ = train_on(documents, vocabulary, bench.recipe, bench.hardware, seed)
    if scorer is None:
        return ProxyRun(role, policy, seed, None, {}, curve, started, time.time())
    losses = losses_by_task(scorer, vocabulary, bench.recipe.context, store.read(bench.dev), bench.dev_tokens)
    tasks = {task: bits_per_byte([loss]) for task, loss in losses.items()}
    return ProxyRun(role, policy, seed, bits_per_byte(losses.values()), tasks, curve, started, time.time())


def _selections(pool: pl.DataFrame, policies: list[Policy], keep: float, seed: int) -> Iterator[pl.DataFrame]:
    with duckdb.connect(config={"threads": 1}) as db:
        db.from_arrow(pool).create("pool")
        for policy in policies:
            select(db, policy, Budget(keep=keep), seed)
            chosen = db.sql("select doc_id from selection where selected").pl()
            yield pool.join(chosen, on="doc_id", how="semi", maintain_order="left")
