from functools import lru_cache, partial

import numpy as np
import polars as pl

from curation_platform.clean.editing import Edits
from curation_platform.engine.stage import Plan, Planned, Step, stage
from curation_platform.engine.worker import Measure, Worker
from curation_platform.export.encoding import Encoder, encoder_of
from curation_platform.export.vocabulary import for_plain_text, read_tokenizer
from curation_platform.models.hub import Pretrained
from curation_platform.stages.pretrained import pretrained
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.store import Store
from curation_platform.store.tables import DOCUMENTS, TOKEN_COUNTS


def _resolve_tokenizer(plan: Plan) -> Pretrained:
    tokenizer = pretrained(plan, plan.settings.tokenizer)
    plan.run(f"loading {tokenizer.name}", partial(_vocabulary_size, tokenizer=tokenizer))
    return tokenizer


@stage(version=2, preflight=_resolve_tokenizer)
def token_counts(plan: Plan) -> Planned:
    """Each document's length as the mix would give it, in the tokens that the user will train with."""
    raw, edits = plan.input(raw_documents), Edits.from_settings(plan.settings.clean)
    return partial(_build, raw=raw, tokenizer=_resolve_tokenizer(plan), edits=edits)


def _build(step: Step, *, raw: Manifest, tokenizer: Pretrained, edits: Edits) -> Output:
    measure = Measure("tokens", 2, partial(_count, tokenizer=tokenizer, edits=edits))
    tasks = [
        partial(_count_shard, snapshot=str(step.snapshot), documents=shard, measure=measure)
        for shard in raw.shards(DOCUMENTS.name)
    ]
    shards, totals = zip(*step.map("counting tokens", tasks), strict=True)
    return Output(
        tables={TOKEN_COUNTS.name: list(shards)},
        rows_in=raw.rows_out,
        rows_out=raw.rows_out,
        summary=f"{sum(totals):,} tokens",
    )


def _count_shard(worker: Worker, *, snapshot: str, documents: Shard, measure: Measure) -> tuple[Shard, int]:
    counts = worker.measure(measure, documents).with_columns(snapshot=pl.lit(snapshot))
    return worker.store.write(TOKEN_COUNTS, documents.id, counts), int(counts["tokens"].sum())


def _count(store: Store, documents: pl.DataFrame, *, tokenizer: Pretrained, edits: Edits) -> pl.DataFrame:
    """Count the tokens of each edited text as the export encodes it, without the BOS and EOS tokens."""
    _, starts = _load_encoder(tokenizer)(edits.edit_texts(documents).to_list())
    return pl.DataFrame({"tokens": np.diff(starts)})


def _vocabulary_size(worker: Worker, *, tokenizer: Pretrained) -> int:
    return int(read_tokenizer(tokenizer).get_vocab_size())


@lru_cache(1)
def _load_encoder(model: Pretrained) -> Encoder:
    return encoder_of(for_plain_text(read_tokenizer(model).to_str().encode(), ()))
