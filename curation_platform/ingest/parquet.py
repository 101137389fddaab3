"""Parquet files."""

from collections.abc import Iterator
from io import BufferedReader

import pyarrow.parquet as pq

from curation_platform.ingest.batches import BatchRow, choose_batch_size, split_batches
from curation_platform.ingest.records import Reject
from curation_platform.ingest.streams import open_random_access

_LARGE_ROW_BYTES = 64 << 10


def split_parquet(stream: BufferedReader) -> Iterator[tuple[int, int, BatchRow | Reject]]:
    with open_random_access(stream) as file:
        # Without these two options, a row group is read into memory whole.
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        row_groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        # The mean row size is no bound: rows can be skewed, and a dictionary stores a repeated value once.
        max_row_bytes = max(map(_get_uncompressed_size, row_groups), default=0)
        # A batch amortizes a fixed cost per call, which is negligible for large rows.
        has_large_rows = max_row_bytes > _LARGE_ROW_BYTES * parquet.metadata.num_rows
        batch_size = 1 if has_large_rows else choose_batch_size(max_row_bytes)
        yield from split_batches(parquet.iter_batches(batch_size, use_threads=False))


def count_parquet_rows(stream: BufferedReader) -> int:
    with open_random_access(stream) as file:
        return int(pq.read_metadata(file).num_rows)


def get_mean_row_bytes(stream: BufferedReader) -> int:
    """Return the largest mean uncompressed row size of any row group."""
    with open_random_access(stream) as file:
        metadata = pq.read_metadata(file)
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    return max((_get_uncompressed_size(group) // max(group.num_rows, 1) for group in row_groups), default=0)


def _get_uncompressed_size(row_group: pq.RowGroupMetaData) -> int:
    """Sum the columns, because some writers store the compressed size as `total_byte_size`."""
    return sum(row_group.column(index).total_uncompressed_size for index in range(row_group.num_columns))
