"""Measure each document's language and text signals once, so that any limit on them costs only a query."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from curation_platform.clean import c4
from curation_platform.clean.binary import measure_binary_data
from curation_platform.clean.language import create_language_frame, identify_language
from curation_platform.clean.mojibake import count_garbled_characters, get_byte_tables
from curation_platform.clean.prose import get_character_flags, measure_prose
from curation_platform.clean.published_signals import ABBREVIATIONS, STOP_WORDS, measure_published_signals
from curation_platform.clean.signal_names import SIGNALS
from curation_platform.clean.vocabulary import measure_vocabulary
from curation_platform.text.words import segment


def compute_signals(texts: Iterable[str]) -> pl.DataFrame:
    """Return a row for each of `texts`, with the columns of `identify_languages` and `SIGNALS`."""
    word_lists = segment(STOP_WORDS).hash, segment(ABBREVIATIONS).hash, c4.get_phrase_hashes()
    character_flags, byte_tables = get_character_flags(), get_byte_tables()
    predictions, rows = [], []
    for text in texts:
        tokens = segment(text)
        predictions.append(identify_language(tokens))
        rows.append(row := np.zeros(len(SIGNALS)))
        if len(tokens.hash):
            published_values = measure_published_signals(tokens, *word_lists)
            row[: len(published_values)] = published_values
            row[len(published_values) :] = (
                *measure_prose(tokens, character_flags),
                *measure_vocabulary(tokens),
                *measure_binary_data(tokens),
                count_garbled_characters(tokens.characters, byte_tables),
            )
    signals = pl.from_numpy(np.reshape(rows, (-1, len(SIGNALS))), list(SIGNALS), orient="row")
    return create_language_frame(predictions).hstack(signals)
