"""One shard in each trainer's format.

A shard's rows have `COLUMNS`; and if they were tokenised, `ids`: each document's little-endian tokens, as bytes.
"""

import io
import struct
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from curation_platform.export.settings import Format

TEXT_FORMATS = ("parquet", "jsonl")
COLUMNS = ("doc_id", "text", "url", "source", "language", "snapshot", "repeat")
_ROW_GROUP_BYTES = 32 << 20

Files = dict[str, bytes]  # By suffix. The first holds the documents.


@dataclass(frozen=True)
class Tokens:
    """What a format needs to know of the tokenizer."""

    name: str
    vocabulary: int  # The highest id, plus one.

    @property
    def width(self) -> int:
        return 2 if self.vocabulary <= 1 << 16 else 4

    @property
    def dtype(self) -> str:
        return f"<u{self.width}"

    def lengths(self, rows: pl.DataFrame) -> NDArray[np.int64]:
        return rows["ids"].bin.size().to_numpy().astype(np.int64) // self.width


def stored_type(format: Format, tokens: Tokens) -> str:
    if format == "megatron":
        return "uint16" if tokens.vocabulary < 65_500 else "int32"
    return "int32" if format in TEXT_FORMATS else f"uint{8 * tokens.width}"


def write_shard(format: Format, rows: pl.DataFrame, tokens: Tokens | None) -> Files:
    if tokens is None:
        return _TEXT_WRITERS[format](rows.select(COLUMNS))
    ids = np.frombuffer(b"".join(rows["ids"].to_list()), tokens.dtype)
    ids = ids.astype(np.dtype(stored_type(format, tokens)).newbyteorder("<"), copy=False)
    lengths = tokens.lengths(rows)
    match format:
        case "megatron":
            return {"bin": ids.tobytes(), "idx": _megatron_index(lengths, ids.itemsize)}
        case "nanogpt":
            return {"bin": ids.tobytes()}
        case "olmo":
            return {"npy": ids.tobytes()}  # Despite the suffix, OLMo maps it as a bare array.
        case "datatrove":
            ends = lengths.cumsum().astype("<u8").tobytes()
            metadata = f"{tokens.name}|{tokens.width}\n{len(ids)}\n{len(ids) / 1e6:.3f} MT"
            return {"ds": ids.tobytes(), "ds.index": ends, "ds.metadata": metadata.encode()}
    lists = pa.LargeListArray.from_arrays(np.append(0, lengths.cumsum()), ids)
    return _TEXT_WRITERS[format](rows.select(COLUMNS).with_columns(input_ids=pl.Series(lists)))


def _megatron_index(lengths: NDArray[np.int64], width: int) -> bytes:
    """Each document is one sequence."""
    header = struct.pack("<9sQBQQ", b"MMIDIDX\0\0", 1, 8 if width == 2 else 4, len(lengths), len(lengths) + 1)
    offsets = (lengths.cumsum() - lengths) * width
    arrays = lengths.astype("<i4"), offsets.astype("<i8"), np.arange(len(lengths) + 1, dtype="<i8")
    return header + b"".join(array.tobytes() for array in arrays)


def _parquet(rows: pl.DataFrame) -> Files:
    # A loader holds a row group at a time.
    group = max(1, len(rows) * _ROW_GROUP_BYTES // max(1, int(rows["text"].str.len_bytes().cast(pl.Int64).sum())))
    buffer = io.BytesIO()
    rows.rechunk().write_parquet(buffer, compression_level=1, statistics=False, row_group_size=group)
    return {"parquet": buffer.getvalue()}


def _jsonl(rows: pl.DataFrame) -> Files:
    buffer = io.BytesIO()
    rows.write_ndjson(buffer)
    return {"jsonl": buffer.getvalue()}


_TEXT_WRITERS: dict[Format, Callable[[pl.DataFrame], Files]] = {"parquet": _parquet, "jsonl": _jsonl}
