"""Draw each evaluation run's documents from what its arm selects of the whole pool, and tokenise them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import polars as pl
from duckdb import DuckDBPyConnection

from curation_platform.clean.editing import Edits
from curation_platform.engine.stage import Plan, Step
from curation_platform.engine.worker import Worker
from curation_platform.home import Removal
from curation_platform.models.vocabulary import Ids
from curation_platform.proxy.runs import RANDOM_CLEAN, SELECTED
from curation_platform.selection.cut import select
from curation_platform.selection.policy import Policy
from curation_platform.selection.settings import Budget
from curation_platform.stages.budget import SELECTION
from curation_platform.stages.contamination import contamination
from curation_platform.stages.ensemble_scores import ensemble_scores
from curation_platform.stages.proxy_model import token_ids
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.stages.removed import removed_documents
from curation_platform.stages.text_duplicates import text_duplicates
from curation_platform.stages.token_counts import token_counts
from curation_platform.store.manifest import Manifest, Shard
from curation_platform.store.sql import write_in_parts
from curation_platform.store.store import Store
from curation_platform.store.tables import DOCUMENTS, Table

LADDER = "random_in_target_language"

_DRAWN = Table("_drawn", {"kind": pl.String, "text": pl.String, "repeats": pl.Int64})
TOKENISED = Table("_tokenised", {"ids": pl.List(pl.Int32)})
OFF_TARGET = Table("_off_target", {"task": pl.String, "text": pl.String})
# Times a run's tokens are drawn, as the budget counts them. Where the run's own tokenizer makes too few, the next.
_SPARES = (1.5, 6, 24)
_HELD_OUT_DOCUMENTS, _HELD_OUT_SHARE, _HELD_OUT_CHARACTERS = 200, 0.02, 1500
_LEAST_LANGUAGE_SHARE = 0.1


class Snapshot(NamedTuple):
    raw: Manifest
    tokens: Manifest
    overlaps: Manifest
    copies: Manifest
    scores: Manifest

    @classmethod
    def under(cls, plan: Plan, cut: Manifest) -> list[Snapshot]:
        upstream = (raw_documents, token_counts, contamination, text_duplicates, ensemble_scores)
        return [cls(*(plan.input(one, name) for one in upstream)) for name in cut.facts["snapshots"]]


class Text(NamedTuple):
    shards: list[Shard]  # `ids`, a document to a row.
    tokens: int
    is_all: bool  # Whether the arm has no more.

    def first(self, store: Store, tokens: int, longest: int | None = None) -> list[Ids]:
        """No more documents than a run needs: a sample of rows from many would hide a mix's repeats."""
        documents = pl.concat(map(store.read, self.shards))["ids"]
        documents = documents.list.head(longest) if longest else documents
        wanted = documents.list.len().cum_sum().shift(fill_value=0) < tokens
        return [ids.to_numpy() for ids in documents.filter(wanted)]


class Arms(NamedTuple):
    """What decides each arm's documents."""

    tokens: Mapping[str, int]  # Names the arms, in order.
    seeds: range
    policies: Mapping[str, Policy] = {}
    limits: Mapping[str, Budget] = {}  # A policy's, in place of the mix's.
    queries: Mapping[str, str] = {}  # SQL for an arm's `doc_id`, `tokens` and `repeats`.
    languages: Sequence[str] = ()  # Of the ladder.
    barred: Sequence[str] = ()  # Documents that no arm may have.


class Draws(NamedTuple):
    texts: dict[str, dict[int, Text]]  # By arm, then by seed.
    off_target: Shard  # Clean documents that no arm trains on.
    held_out: list[str]  # Their ids.
    picks: pl.DataFrame  # `arm`, `seed` and `doc_id`, in the order of each text.


def target_languages(worker: Worker, *, items: Shard) -> list[str]:
    from curation_platform.clean.language import identify_languages

    texts = worker.store.read(items, "text")["text"].head(2000)
    sizes: Counter[str] = Counter()
    for language, size in zip(identify_languages(texts)["language"], texts.str.len_bytes(), strict=True):
        sizes[language] += size
    return sorted(name for name, size in sizes.items() if size >= _LEAST_LANGUAGE_SHARE * sizes.total())


def draw_arms(step: Step, snapshots: list[Snapshot], cut: Manifest, arms: Arms, vocabulary: str) -> Draws:
    """A new seed draws other documents, and breaks a policy's ties anew."""
    wanted = arms.tokens
    for spare in _SPARES:
        more = {arm: int(spare * count) for arm, count in wanted.items()}
        found = _draw(step, snapshots, cut, arms._replace(tokens=more), vocabulary)
        if all(text.is_all or text.tokens >= wanted[arm] for arm, own in found.texts.items() for text in own.values()):
            break
    return found


def _draw(step: Step, snapshots: list[Snapshot], cut: Manifest, arms: Arms, vocabulary: str) -> Draws:
    views = {
        "documents": [shard for one in snapshots for shard in one.raw.shards(DOCUMENTS.name)],
        "counts": [shard for one in snapshots for shard in one.tokens.shards()],
        "flags": [shard for one in snapshots for shard in one.overlaps.shards()],
        "copies": [shard for one in snapshots for shard in one.copies.shards()],
        "pool": [shard for one in snapshots for shard in one.scores.shards()],
        "mix": cut.shards(SELECTION.name),
    }
    runs, drawn = list(product(arms.tokens, arms.seeds)), dict[tuple[str, int], list[Shard]]()
    with step.sql(**{name: shards for name, shards in views.items() if shards}) as db:
        if not views["flags"]:  # There is no evaluation text.
            db.execute("create view flags as select doc_id, false as contaminated from counts")
        removals = [Removal(**one) for one in cut.arguments.get("removals", ())]
        db.register(
            "removed", removed_documents(step.store, step.runtime.home.spill, step.store.lineage([cut]), removals)
        )
        off_target = _hold_out(step, db)
        held_out = db.sql("select doc_id from held_out order by doc_id").pl()["doc_id"].to_list()
        _pick_runs(step, db, arms, runs, Budget(**cut.arguments["limit"]))
        picked = dict(db.sql("select run, sum(tokens * repeats) from picks group by run").fetchall())
        order = db.sql("select run, doc_id from picks order by run, turn, doc_id").pl()
        names = pl.DataFrame(runs, {"arm": pl.String, "seed": pl.Int64}, orient="row")
        # One pass over the text serves all the runs.
        db.execute("create temp table texts as select doc_id, kind, text from documents semi join picks using (doc_id)")
        for run, key in enumerate(runs):
            query = f"from picks join texts using (doc_id) where run = {run} order by turn, doc_id"
            drawn[key] = write_in_parts(step.store, db, query, _DRAWN, rows=4096)
    edits = Edits(**snapshots[0].tokens.arguments["edits"])
    tasks = [
        partial(_tokenise, drawn=shard, edits=None if arm == "random" else edits, vocabulary=vocabulary)
        for (arm, _), shards in drawn.items()
        for shard in shards
    ]
    results, texts = iter(step.map("tokenising", tasks)), dict[str, dict[int, Text]]()
    for run, ((arm, seed), shards) in enumerate(drawn.items()):
        tokenised, counts = zip(*(next(results) for _ in shards), strict=True)
        texts.setdefault(arm, {})[seed] = Text(list(tokenised), sum(counts), picked.get(run, 0) < arms.tokens[arm])
    return Draws(texts, off_target, held_out, names[order["run"]].with_columns(order["doc_id"]))


def _hold_out(step: Step, db: DuckDBPyConnection) -> Shard:
    ((pool,),) = db.sql("select count(*) from pool").fetchall()
    count = max(1, min(_HELD_OUT_DOCUMENTS, int(_HELD_OUT_SHARE * pool)))
    db.execute(f"""create temp table held_out as
        select doc_id, text from documents
        semi join (select doc_id from pool anti join removed using (doc_id)
                   order by doc_id limit {count}) using (doc_id)""")
    db.execute("""create temp table kept_out as select doc_id from copies
        where coalesce(duplicate_of, doc_id) in (select doc_id from held_out) union select doc_id from removed""")
    texts = db.sql(f"select '' as task, left(text, {_HELD_OUT_CHARACTERS}) as text from held_out order by doc_id").pl()
    return step.store.write(OFF_TARGET, "", texts)


def _pick_runs(step: Step, db: DuckDBPyConnection, arms: Arms, runs: list[tuple[str, int]], limit: Budget) -> None:
    """Create `picks`, with the documents of each arm and seed."""
    db.execute("insert into kept_out select unnest(?::text[])", [list(arms.barred)])
    db.register("languages", pl.DataFrame({"language": list(arms.languages)}, {"language": pl.String}))
    db.execute("create temp table picks (run int, doc_id text, repeats int, tokens bigint, turn ubigint)")
    once = "select doc_id, tokens, 1 as repeats"
    eligible = {
        "random": f"{once} from counts join flags using (doc_id) where not contaminated",
        RANDOM_CLEAN: f"{once} from pool where contaminated is not true",
        LADDER: f"{once} from pool semi join languages using (language) where not contaminated",
        SELECTED: "from mix",
        **arms.queries,
    }
    for run, (arm, seed) in enumerate(runs):
        step.runtime.report("drawing documents", run, len(runs))
        if arm in arms.policies:
            select(db, arms.policies[arm], arms.limits.get(arm) or limit, seed)
        _pick(db, run, eligible.get(arm, "from selection join counts using (doc_id)"), seed, arms.tokens[arm])


def _pick(db: DuckDBPyConnection, run: int, eligible: str, seed: int, tokens: int) -> None:
    db.execute(f"""
        insert into picks
        select {run}, doc_id, repeats, tokens, md5_number_lower('evaluation {seed}/' || doc_id) as turn
        from ({eligible}) anti join kept_out using (doc_id) where repeats > 0
        qualify sum(tokens * repeats) over (order by turn, doc_id rows unbounded preceding) - tokens * repeats
                < {tokens}""")


def _tokenise(worker: Worker, *, drawn: Shard, edits: Edits | None, vocabulary: str) -> tuple[Shard, int]:
    rows = worker.store.read(drawn)
    texts = edits.edit_texts(rows) if edits else rows["text"]
    ids = token_ids(worker.store, vocabulary, texts)
    ids = ids.gather(rows.select(pl.int_range(pl.len()).repeat_by("repeats").explode()).to_series().drop_nulls())
    return worker.store.write(TOKENISED, "", ids.to_frame()), int(ids.list.len().sum())
