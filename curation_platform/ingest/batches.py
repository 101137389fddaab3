"""Convert Arrow record batches to rows in bounded memory. A record's position is its row number, from 1."""

from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from zoneinfo import ZoneInfo

import pyarrow as pa

from curation_platform.errors import first_line
from curation_platform.ingest.records import (
    BAD_ENCODING,
    MAX_RECORD_BYTES,
    TOO_LARGE,
    Document,
    Reject,
    Row,
    RowConverter,
)

_MAX_BATCH_ROWS = 128
_MAX_BATCH_BYTES = 256 << 20
_MAX_MERGED_BYTES = 32 << 20
_CONVERSION_ERRORS = (OverflowError, ValueError, KeyError)


class RowBatch:
    """A record batch that is converted to Python objects when its first row is parsed."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self._batch = batch

    @cached_property
    def _rows(self) -> list[Row] | None:
        try:
            rows: list[Row] = self._batch.to_pylist(maps_as_pydicts="strict")
        except _CONVERSION_ERRORS:
            return None
        return rows

    def get_row(self, index: int) -> Row | Reject:
        if self._batch.num_rows > 1 and self._rows is not None:  # A single row can be large, and is not cached.
            return dict(self._rows[index])
        try:
            row: Row = self._batch.slice(index, 1).to_pylist(maps_as_pydicts="strict")[0]
        except UnicodeDecodeError:
            return BAD_ENCODING
        except _CONVERSION_ERRORS as error:
            return Reject("bad_value", first_line(error))
        return row


BatchRow = tuple[RowBatch, int]


def choose_batch_size(max_row_bytes: int) -> int:
    """Return a power of two such that a batch is within its memory limit even if each row has `max_row_bytes`."""
    row_count = max(1, min(_MAX_BATCH_ROWS, _MAX_BATCH_BYTES // max(max_row_bytes, 1)))
    return 1 << (row_count.bit_length() - 1)


def split_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, int, BatchRow | Reject]]:
    position = 0
    for batch in _merge_batches(batches):
        byte_count, rows = batch.nbytes, RowBatch(batch)
        if byte_count > _MAX_MERGED_BYTES:
            pa.default_memory_pool().release_unused()
        for index in range(batch.num_rows):
            position += 1
            if byte_count <= MAX_RECORD_BYTES:
                yield position, byte_count // batch.num_rows, (rows, index)
            elif (row := batch.slice(index, 1)).nbytes > MAX_RECORD_BYTES:
                yield position, 0, TOO_LARGE
            else:  # A copy, so that the row does not keep the large batch in memory.
                yield position, row.nbytes, (RowBatch(pa.concat_batches([row])), 0)


def parse_batch_row(convert_row: RowConverter, batch_row: BatchRow) -> Document | Reject:
    row = batch_row[0].get_row(batch_row[1])
    return row if isinstance(row, Reject) else convert_row(row)


def _merge_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Merge small batches up to every 128th row, so that shard boundaries do not depend on the batch size."""
    pending: list[pa.RecordBatch] = []
    pending_bytes = row_count = 0
    for batch in _simplify_batches(batches):
        if pending and pending_bytes + batch.nbytes > _MAX_MERGED_BYTES:
            yield pa.concat_batches(pending)
            pending, pending_bytes = [], 0
        row_count += batch.num_rows
        if batch.nbytes > _MAX_MERGED_BYTES:
            yield batch
            continue
        pending.append(batch)
        pending_bytes += batch.nbytes
        if row_count % _MAX_BATCH_ROWS < batch.num_rows:
            yield pa.concat_batches(pending)
            pending, pending_bytes = [], 0
    if pending:
        yield pa.concat_batches(pending)


def _simplify_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    schemas = None
    for batch in batches:
        if schemas is None:  # Two casts, because pyarrow cannot decode a dictionary of string views.
            row_type = pa.struct(batch.schema)
            steps = dict.fromkeys([row_type, _simplify_type(row_type, False), _simplify_type(row_type, True)])
            schemas = [pa.schema(list(step)) for step in steps][1:]
        yield reduce(pa.RecordBatch.cast, schemas, batch)


def _simplify_type(data_type: pa.DataType, decodes_dictionaries: bool) -> pa.DataType:
    """Replace types whose `nbytes` is not that of their rows, and time zones that Python does not know."""
    match data_type:
        case pa.DictionaryType():
            value_type = _simplify_type(data_type.value_type, decodes_dictionaries)
            return value_type if decodes_dictionaries else pa.dictionary(data_type.index_type, value_type)
        case pa.StructType():
            return pa.struct(field.with_type(_simplify_type(field.type, decodes_dictionaries)) for field in data_type)
        case pa.ListType() | pa.LargeListType() if not isinstance(data_type, pa.MapType):
            value_type = _simplify_type(data_type.value_type, decodes_dictionaries)
            return data_type if value_type == data_type.value_type else pa.large_list(value_type)
        case pa.TimestampType() if data_type.tz and not data_type.tz.startswith(("+", "-")):
            try:
                ZoneInfo(data_type.tz)
            except KeyError, ValueError, OSError:
                return pa.timestamp(data_type.unit, "UTC")
    if pa.types.is_string_view(data_type):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(data_type) else data_type
