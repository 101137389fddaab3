from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl
import xxhash

from curation_platform.engine.calls import Unnamed, describe
from curation_platform.engine.stage import Plan, Planned, Step, stage
from curation_platform.engine.worker import Measure, Worker
from curation_platform.export.formats import COLUMNS, TEXT_FORMATS, Tokens, stored_type, write_shard
from curation_platform.export.settings import Format
from curation_platform.export.shuffle import placed, shard_bits
from curation_platform.hashing import digest, hash_bytes
from curation_platform.home import Removal
from curation_platform.stages.budget import budget
from curation_platform.stages.export_tokens import ExportTokenizer, export_tokenizer
from curation_platform.stages.final_mix import final_mix
from curation_platform.stages.removed import REMOVED, removed_documents
from curation_platform.stages.scatter import Rows, scattered
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.mixes import find_lock, mix_id
from curation_platform.store.store import to_parquet
from curation_platform.store.tables import FINAL_MIX, TOKEN_MAP, TRAINING_CORPUS, Table

_PLACES = Table("_places", {"place": pl.UInt64, "content": pl.UInt64})


@dataclass(frozen=True)
class _Recipe:
    """How a shard of the mix becomes rows of the corpus."""

    seed: int
    columns: tuple[str, ...]
    ids: Measure | None


@dataclass(frozen=True)
class _Written:
    files: list[tuple[str, str, int, str]]  # Name, hash, bytes and key.
    token_map: Shard
    tokens: int | None


def exported_mix(plan: Plan) -> list[Manifest]:
    if (mix := plan.settings.export.mix) is not None:
        return find_lock(plan.store, mix).manifests(plan.store, final_mix.name)
    return [plan.input(final_mix, snapshot) for snapshot in plan.input(budget).facts["snapshots"]]


@stage(version=1, partitioned=False, preflight=export_tokenizer)
def training_corpus(plan: Plan) -> Planned:
    """The mix, shuffled across snapshots, in a trainer's format. `curate export` copies it to a folder."""
    export = plan.settings.export
    return partial(
        _build,
        mix=exported_mix(plan),
        removals=plan.runtime.project.removals,
        format=export.format,
        tokenizer=export_tokenizer(plan),
        seed=plan.settings.seed if export.seed is None else export.seed,
        shard_tokens=export.shard_tokens,
    )


def _build(
    step: Step,
    *,
    mix: list[Manifest],
    removals: list[Removal],
    format: Format,
    tokenizer: ExportTokenizer | None,
    seed: int,
    shard_tokens: int,
) -> Output:
    columns = COLUMNS if format in TEXT_FORMATS else ("doc_id", "snapshot", "repeat")
    recipe = _Recipe(seed, columns, tokenizer.measure(mix[0].arguments["edits"]) if tokenizer else None)
    shards = [shard for part in mix for shard in part.shards()]
    # A removal holds also for a mix from before it.
    if len(gone := removed_documents(step.store, step.runtime.home.spill, step.store.lineage(mix), removals)):
        listed = step.store.write(REMOVED, "", gone)
        shards = step.map("leaving out removals", [partial(_without, mix=one, removed=listed) for one in shards])
    left_out = sum(part.rows_out for part in mix) - sum(shard.rows for shard in shards)
    # The largest go first, so that the workers end together.
    shards = sorted((shard for shard in shards if shard.rows), key=lambda shard: -shard.rows) or shards[:1]
    label = "tokenising" if tokenizer else "reading the mix"
    places, counts = zip(*step.map(label, [partial(_place, mix=one, recipe=recipe) for one in shards]), strict=True)
    documents = sum(shard.rows for shard in places)
    bits = shard_bits(sum(counts), documents, shard_tokens)

    # A shard is named by the sum of its rows' hashes, so it is found again whatever else has changed.
    with step.sql(places=places) as db:
        query = f"select place::uhugeint >> {64 - bits}, sum(content)::text from places group by 1 order by 1"
        contents = dict(db.sql(query).fetchall()) or {0: ""}
    write = partial(_write, format=format, recipe=recipe, tokens=tokenizer.tokens if tokenizer else None)
    tasks = {
        number: partial(write, name=f"train-{at:05}-of-{len(contents):05}", content=content, sources=Unnamed([]))
        for at, (number, content) in enumerate(contents.items())
    }
    due = [number for number, task in tasks.items() if step.worker.recall(task) is None]
    sources = [(partial(_rows, mix=one, recipe=recipe), count) for one, count in zip(shards, counts, strict=True)]
    with scattered(step, sources, bits, due, digest(bits, describe([*tasks.values()])), shard_tokens) as pieces:
        filled = [partial(task, sources=Unnamed(pieces.get(number, []))) for number, task in tasks.items()]
        written = step.map("writing shards", filled)

    tokens = sum(shard.tokens or 0 for shard in written) if tokenizer else None
    files = [(*file, shard.token_map.rows, shard.tokens) for shard in written for file in shard.files]
    listing = pl.DataFrame(files, TRAINING_CORPUS.columns, orient="row")
    size = f"{documents:,} documents" + ("" if tokens is None else f", {tokens:,} tokens")
    return Output(
        tables={
            TRAINING_CORPUS.name: [step.store.write(TRAINING_CORPUS, "", listing)],
            TOKEN_MAP.name: [shard.token_map for shard in written],
        },
        rows_in=sum(part.rows_out for part in mix),
        rows_out=documents,
        summary=f"{size}, in {len(written):,} {format} shard{'s' * (len(written) > 1)}"
        + f"; {left_out:,} removed since the mix was made" * bool(left_out),
        facts={
            "mix": mix_id(mix),
            "format": format,
            "seed": seed,
            "shards": len(written),
            "documents": documents,
            "tokens": tokens,
            "budget_tokens": sum(counts),
            "tokenizer": _tokenizer_facts(format, tokenizer) if tokenizer else None,
        },
    )


def _tokenizer_facts(format: Format, tokenizer: ExportTokenizer) -> dict[str, Any]:
    return {
        "name": tokenizer.tokens.name,
        "revision": tokenizer.revision,
        "vocabulary": tokenizer.tokens.vocabulary,
        "dtype": stored_type(format, tokenizer.tokens),
        "bos_ids": tokenizer.markers.bos,
        "eos_id": tokenizer.markers.eos,
        "eos_token": tokenizer.eos_token,
    }


def _without(worker: Worker, *, mix: Shard, removed: Shard) -> Shard:
    rows = worker.store.read(mix).join(worker.store.read(removed), on="doc_id", how="anti", maintain_order="left")
    return mix if len(rows) == mix.rows else worker.store.write(FINAL_MIX, mix.id, rows)


def _rows(worker: Worker, *, mix: Shard, recipe: _Recipe) -> pl.DataFrame:
    stored = [name for name in recipe.columns if name != "repeat"]
    documents = worker.store.read(mix, *stored, "tokens", "repeats")
    if recipe.ids:
        documents = documents.with_columns(worker.measure(recipe.ids, mix)["ids"])
    return placed(documents, recipe.seed).drop("repeats")


def _place(worker: Worker, *, mix: Shard, recipe: _Recipe) -> tuple[Shard, int]:
    """The place of each row and a hash of all that is written for it; and their tokens, as the budget counts them."""
    rows = _rows(worker, mix=mix, recipe=recipe)
    written = rows.select(pl.struct(recipe.columns).struct.json_encode().cast(pl.Binary)).to_series()
    content = pl.Series(list(map(xxhash.xxh3_64_intdigest, written)), dtype=pl.UInt64)
    return worker.store.write(_PLACES, mix.id, rows.select("place", content=content)), int(rows["tokens"].sum())


def _write(
    worker: Worker,
    *,
    name: str,
    content: str,
    recipe: _Recipe,
    format: Format,
    tokens: Tokens | None,
    sources: Unnamed[list[Rows]],
) -> _Written:
    rows = pl.concat(read(worker) for read in sources.value).sort("place", "doc_id", "repeat")
    files = {f"{name}.{suffix}": data for suffix, data in write_shard(format, rows, tokens).items()}
    length = pl.lit(tokens.lengths(rows) if tokens else None, pl.Int64)
    ranges = rows.with_row_index("row").with_columns(file=pl.lit(next(iter(files))), length=length)
    end = pl.col("length").cum_sum()
    token_map = to_parquet(TOKEN_MAP.conform(ranges.with_columns(token_start=end - pl.col("length"), token_end=end)))
    files[f"token_map/{name}.parquet"] = token_map
    stored = [
        (file, hash_bytes(data), len(data), worker.store.put_file(TRAINING_CORPUS.name, file.partition(".")[2], data))
        for file, data in files.items()
    ]
    return _Written(stored, Shard(name, stored[-1][-1], len(rows)), int(ranges["length"].sum()) if tokens else None)
