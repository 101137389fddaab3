"""Readable labels for clusters of documents."""

import polars as pl

_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]{2}|[\p{L}\p{M}--\p{Han}\p{Hiragana}\p{Katakana}]{3,20}"
_LABEL_WORDS = 5
# A word in this share of a language's documents is a stop word, unless that is only a few documents.
_STOP_WORD_RATE, _FEW_DOCUMENTS = 0.25, 5
OPENING_CHARACTERS = 1000


def label_topics(documents: pl.DataFrame) -> pl.DataFrame:
    """From `topic`, `language` and `text`, each topic's `label`: the words that most set its openings apart.

    A word is weighed against its rate in the document's own language.
    """
    documents = documents.with_columns(pl.col("language").fill_null(""))
    words = documents.with_columns(
        word=pl.col("text").str.slice(0, OPENING_CHARACTERS).str.to_lowercase().str.extract_all(_WORD).list.unique()
    )
    counts = words.explode("word").drop_nulls("word").group_by("topic", "language", "word").len("seen")
    sizes = documents.group_by("topic", "language").len("size")
    share = pl.col("size") / pl.col("size").sum().over("language")
    seen, expected = pl.col("seen").sum(), pl.col("expected").sum()
    return (
        counts.join(sizes.with_columns(share=share), on=["topic", "language"])
        .with_columns(expected=pl.col("share") * pl.col("seen").sum().over("language", "word"))
        .filter(
            (pl.col("expected") < _STOP_WORD_RATE * pl.col("size"))
            | (pl.col("expected") < _FEW_DOCUMENTS * pl.col("share"))
        )
        .group_by("topic", "word")
        # The small term orders the words of a topic that holds a whole language, where none stands out.
        .agg(score=(seen.sqrt() * (((seen + 2) / (expected + 2)).log() + 0.05)).round(6))
        .sort("topic", "score", "word", descending=[False, True, False])
        .group_by("topic", maintain_order=True)
        .agg(label=pl.col("word").head(_LABEL_WORDS).str.join(", "))
    )
