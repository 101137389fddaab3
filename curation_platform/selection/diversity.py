"""The dimensions that a mix's diversity is taken over, and its entropy in each."""

import warnings
from typing import get_args

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from curation_platform.selection.settings import Dimension

# The stored text signals whose clusters are the styles.
STYLE_SIGNALS = (
    "mean_word_length",
    "letter_word_share",
    "punctuated_line_share",
    "short_line_share",
    "bullet_line_share",
    "code_symbols_per_word",
)
_STYLES = 8
_SAMPLE = 20_000


def with_classes(db: DuckDBPyConnection) -> str:
    """SQL for `pool` with `style`, and `length`: the power of two at or below the document's tokens."""
    from scipy.cluster.vq import kmeans2

    query = f"select style_signals from pool where style_signals is not null order by doc_id limit {_SAMPLE}"
    sample, style = np.array(db.sql(query).pl()["style_signals"].to_list(), np.float64), "null::int"
    if len(distinct := np.unique(sample, axis=0)) > 1:
        scales = np.where(sample.std(axis=0) > 0, sample.std(axis=0), 1)
        with warnings.catch_warnings(action="ignore"):  # A style may end up empty.
            centres, _ = kmeans2(sample / scales, min(_STYLES, len(distinct)), minit="++", seed=0)
        distances = (
            " + ".join(
                f"(style_signals[{at + 1}] / {scales[at]:e} - {value:e}) ** 2" for at, value in enumerate(centre)
            )
            for centre in centres
        )
        style = f"if(style_signals is null, null, list_grade_up([{', '.join(distances)}])[1])"
    return f"(select *, {style} as style, floor(log2(greatest(tokens, 1)))::int as length from pool)"


def entropies(db: DuckDBPyConnection) -> pl.DataFrame:
    """`dimension`, `pool_bits` and `mix_bits`, over tokens. Reads `pool` and `selection`."""
    dimensions = get_args(Dimension)
    classes = ", ".join(f"{name}::varchar as {name}" for name in dimensions)
    found: pl.DataFrame = db.sql(f"""
        with documents as (select {classes}, tokens, repeats from {with_classes(db)} join selection using (doc_id)),
        sizes as (
            select dimension, sum(tokens) as pool, sum(tokens * repeats) as mix
            from (unpivot documents on {", ".join(dimensions)} into name dimension value class)
            group by dimension, class)
        select dimension, {_bits("pool")} as pool_bits, {_bits("mix")} as mix_bits
        from sizes group by dimension order by dimension""").pl()
    return found


def _bits(size: str) -> str:
    total = f"nullif(sum({size}), 0)"
    return f"round(log2({total}) - sum({size} * log2(greatest({size}, 1))) / {total}, 9)"
