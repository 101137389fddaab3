"""An export's dataset card. Whatever a user has named is in an indented block, where Markdown is plain text."""

import re
from collections.abc import Iterator
from textwrap import indent
from typing import Any

from duckdb import DuckDBPyConnection

from curation_platform.export.delivery import MANIFEST
from curation_platform.export.formats import COLUMNS, TEXT_FORMATS
from curation_platform.report.funnel import funnel
from curation_platform.report.tables import format_table, printable
from curation_platform.store.manifest import Manifest

_ABOUT = {
    "parquet": "Parquet files, which `datasets.load_dataset` reads from this folder.",
    "jsonl": "JSON lines, which `datasets.load_dataset` reads from this folder.",
    "megatron": "Megatron's indexed datasets: a `.bin` of tokens and an `.idx`, with one sequence a document.",
    "nanogpt": "bare little-endian tokens, as nanoGPT reads them. The `.bin` files can be joined end to end.",
    "olmo": "bare little-endian tokens, as OLMo reads them. The `.npy` files have no NumPy header.",
    "datatrove": "datatrove's and Nanotron's: a `.ds` of tokens, with its `.ds.index` and `.ds.metadata`.",
}
# What each stage was built with, which the home's settings may no longer say. No other argument is shown.
_SHOWN = re.compile(
    r"""quality_signals\.rules\.(?!block|allow).*
    | text_duplicates\.jaccard
    | dedup_clusters\.rules\..*
    | embeddings\.space\.embedder\.model\..*
    | host_centrality\.settings\.(measure|directed)
    | loss_scores\.models\.(recipe\.architecture|(.*\.)?name)
    | token_counts\.tokenizer\..*
    | budget\.(limit\..*|mix\..*|seed)""",
    re.VERBOSE,
)


def dataset_card(db: DuckDBPyConnection, corpus: Manifest, heads: list[Manifest]) -> str:
    """`db` and `heads` are the results that the corpus was made from."""
    facts = corpus.facts
    sources = db.sql("""
        select snapshot, source, count(*) as documents, sum(repeats) as with_repeats, sum(tokens * repeats) as tokens
        from final_mix group by all order by all""")
    languages = db.sql("""
        select language, count(*) as documents, sum(tokens * repeats) as tokens
        from final_mix group by all order by 3 desc, 1 limit 20""")
    settings: dict[str, dict[str, None]] = {}
    for name, value in _flat({head.asset: head.arguments for head in heads}):
        if _SHOWN.fullmatch(name):
            # A model can be a folder, whose path is private.
            settings.setdefault(name, {})[re.sub(r"^/.*/", "", str(value))] = None
    if "budget.limit.tokens" in settings:
        del settings["budget.limit.keep"]
    chosen = {head.asset: head.summary for head in heads if head.asset in ("selection_policy", "budget")}
    ranges = "`token_start` up to `token_end`, in tokens" if facts["tokenizer"] else "`row`"
    sections = [
        _front_matter(facts),
        "# Training corpus",
        f"{corpus.summary}, chosen and shuffled by curation-platform. The shards are {_ABOUT[facts['format']]}",
        f"`token_map/` gives each document's `doc_id`, `file` and {ranges}. `{MANIFEST}` lists every file with its "
        "hash; without it, the export is unfinished.",
        "Each document stays under the terms of its source. This card grants no licence.",
        "## Export",
        _table(("setting", "value"), [(name, str(value)) for name, value in _flat(facts)]),
        "## Sources",
        "Tokens here and below are those that the budget counted, with no markers between documents.",
        _table(sources.columns, sources.fetchall()),
        "The largest languages:",
        _table(languages.columns, languages.fetchall()),
        "## Funnel",
        _block(funnel(db, {head.asset for head in heads})),
        "## Settings",
        _block("\n".join(printable(f"{name}: {summary}") for name, summary in chosen.items())),
        "As each stage was built:",
        _table(("setting", "value"), [(name, ", ".join(values)) for name, values in settings.items()]),
    ]
    return "\n\n".join(sections) + "\n"


def _front_matter(facts: dict[str, Any]) -> str:
    lines = ["pretty_name: Training corpus", "task_categories: [text-generation]"]
    if facts["format"] in TEXT_FORMATS:
        # A reader of JSON cannot guess the type of a column that starts with nulls.
        features = [f"{{name: {name}, dtype: {'int64' if name == 'repeat' else 'string'}}}" for name in COLUMNS]
        features += ["{name: input_ids, list: int32}"] * bool(facts["tokenizer"])
        files = f"[{{split: train, path: 'train-*-of-*.{facts['format']}'}}]"
        lines += ["configs:", "- config_name: default", f"  data_files: {files}", "dataset_info:", "  features:"]
        lines += [f"  - {feature}" for feature in features]
    return "\n".join(["---", *lines, "---"])


def _flat(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flat(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for item in value:
            yield from _flat(item, name)
    elif value is not None:
        yield name, value


def _table(columns: Any, rows: list[Any]) -> str:
    return _block(format_table(columns, rows, thousands=True))


def _block(text: str) -> str:
    return indent(text, "    ")
