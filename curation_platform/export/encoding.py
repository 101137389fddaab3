"""Text to token ids, exactly as the tokenizer gives them for each whole text."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import fastokens
import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from tokenizers import Tokenizer

from curation_platform.export.shuffle import batches
from curation_platform.export.vocabulary import is_common_bpe

# A tokenizer needs about 100 bytes of memory for each byte of the text that it is given.
_PIECE_CHARACTERS = 1_000_000
_BATCH_CHARACTERS = 20_000
_CONTEXT = 200
_WORD_END = re.compile(r"(?<=[^\W_])[ \n,，。]")

# Gives all the texts' ids in a row, and where each text's start, then the end.
Encoder = Callable[[list[str]], tuple[NDArray[np.uint32], NDArray[np.int64]]]


def encoder_of(tokenizer: Tokenizer) -> Encoder:
    """fastokens is about 40 times as fast, for the kinds of tokenizer on which it is tested to agree."""
    if is_common_bpe(tokenizer):
        # Neither changes an id, and fastokens refuses some kinds of each.
        spec = json.loads(tokenizer.to_str()) | {"post_processor": None, "decoder": None}
        return partial(_with_fastokens, fastokens.Tokenizer.from_json_str(json.dumps(spec)))
    return partial(_with_tokenizers, tokenizer)


def encode_texts(encoder: Encoder, texts: pl.Series, dtype: str) -> pl.Series:
    """Each text's ids as bytes."""
    ids, starts = encoder(texts.to_list())
    buffers = [None, pa.py_buffer(starts * np.dtype(dtype).itemsize), pa.py_buffer(ids.astype(dtype))]
    return pl.Series(pa.Array.from_buffers(pa.large_binary(), len(texts), buffers))


def _with_fastokens(tokenizer: fastokens.Tokenizer, texts: list[str]) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    ids, starts = tokenizer.encode_batch_flat(texts)
    return np.frombuffer(ids, "<u4"), np.frombuffer(starts, "<i8")


def _with_tokenizers(tokenizer: Tokenizer, texts: list[str]) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    parts, lengths = [np.empty(0, np.uint32)], [0]
    for batch in batches(((text, len(text)) for text in texts), _BATCH_CHARACTERS):
        if len(batch) == 1:
            runs = [np.array(run, np.uint32) for run in encode_in_pieces(tokenizer, batch[0])]
            parts += runs
            lengths.append(sum(map(len, runs)))
        else:
            found = [one.ids for one in tokenizer.encode_batch_fast(batch, add_special_tokens=False)]
            parts.append(np.fromiter(chain.from_iterable(found), np.uint32))
            lengths += map(len, found)
    return np.concatenate(parts), np.cumsum(lengths, dtype=np.int64)


def encode_in_pieces(tokenizer: Tokenizer, text: str, characters: int = _PIECE_CHARACTERS) -> Iterator[list[int]]:
    """The ids of the whole text, in runs. A long text is cut only where the tokenizer is seen to end a token."""

    def ids(start: int, end: int) -> list[int]:
        found: list[int] = tokenizer.encode_batch_fast([text[start:end]], add_special_tokens=False)[0].ids
        return found

    # Each piece starts with the end of the one before, so that it is not taken for the start of a text.
    start = overlap = cut = 0
    while word_end := _WORD_END.search(text, cut + characters):
        cut = word_end.start()
        before = max(0, cut - _CONTEXT)
        context = ids(before, cut)
        if ids(before, cut + _CONTEXT)[: len(context)] == context:
            yield ids(start, cut)[overlap:]
            start, overlap = before, len(context)
    yield ids(start, len(text))[overlap:]
