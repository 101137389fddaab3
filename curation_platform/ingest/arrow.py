"""Arrow IPC: the stream format that `save_to_disk` writes, and the file format, also called Feather."""

import mmap
import struct
from collections.abc import Iterator
from io import BufferedReader

import pyarrow as pa

from curation_platform.ingest.batches import BatchRow, choose_batch_size, split_batches
from curation_platform.ingest.records import Reject
from curation_platform.ingest.streams import open_random_access

_FILE_MAGIC = b"ARROW1"
_MAX_DECOMPRESSED_BATCH_BYTES = 1 << 30
_MAX_RESIDENT_BYTES = 32 << 20
# Field indexes in Arrow's File.fbs and Message.fbs.
_FOOTER_BLOCK_LISTS = (2, 3)
_MESSAGE_HEADER, _DICTIONARY_DATA, _BATCH_BUFFERS, _BATCH_COMPRESSION = 2, 1, 2, 3


def split_arrow(stream: BufferedReader) -> Iterator[tuple[int, int, BatchRow | Reject]]:
    return split_batches(_slice_batches(_map_file(stream)))


def count_arrow_rows(stream: BufferedReader) -> int:
    return sum(batch.num_rows for batch in _read_batches(_map_file(stream)))


def _map_file(stream: BufferedReader) -> mmap.mmap:
    """A record batch can be larger than memory. The map stays valid for as long as a batch refers to it."""
    if not stream.peek(1):
        raise EOFError("the file has 0 bytes")
    with open_random_access(stream) as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _slice_batches(mapping: mmap.mmap) -> Iterator[pa.RecordBatch]:
    resident_bytes = 0
    for batch in _read_batches(mapping):
        batch.validate()
        batch_size, mean_row_bytes = choose_batch_size(batch.nbytes), batch.nbytes // max(batch.num_rows, 1)
        for offset in range(0, batch.num_rows, batch_size):
            yield batch.slice(offset, batch_size)
            resident_bytes += batch_size * mean_row_bytes
            if resident_bytes > _MAX_RESIDENT_BYTES:
                mapping.madvise(mmap.MADV_DONTNEED)
                resident_bytes = 0


def _read_batches(mapping: mmap.mmap) -> Iterator[pa.RecordBatch]:
    buffer = pa.py_buffer(mapping)
    is_file_format = mapping[: len(_FILE_MAGIC)] == _FILE_MAGIC
    reader = pa.ipc.open_file(buffer) if is_file_format else pa.ipc.open_stream(buffer)
    for message in _list_file_messages(buffer) if is_file_format else pa.ipc.MessageReader.open_stream(buffer):
        if (size := _get_decompressed_size(message)) > _MAX_DECOMPRESSED_BATCH_BYTES:
            raise OSError(
                f"a compressed record batch has {size >> 20:,} MiB, and may have "
                f"{_MAX_DECOMPRESSED_BATCH_BYTES >> 20:,} MiB; write smaller batches, or no compression"
            )
    yield from map(reader.get_batch, range(reader.num_record_batches)) if is_file_format else reader


def _list_file_messages(buffer: pa.Buffer) -> list[pa.Message]:
    footer_end = len(buffer) - len(_FILE_MAGIC) - 4
    footer = buffer[footer_end - _read_integer("<i", buffer, footer_end) : footer_end].to_pybytes()
    root = _read_integer("<I", footer, 0)
    blocks = (block for field in _FOOTER_BLOCK_LISTS for block in _read_structs("<qiiq", footer, root, field))
    return [pa.ipc.read_message(buffer[offset:]) for offset, *_ in blocks]


def _get_decompressed_size(message: pa.Message) -> int:
    """Return 0 for an uncompressed message. pyarrow exposes this size only by decompressing the whole batch."""
    metadata = message.metadata.to_pybytes()
    batch = _follow_field(metadata, _read_integer("<I", metadata, 0), _MESSAGE_HEADER)
    if batch and message.type == "dictionary":
        batch = _follow_field(metadata, batch, _DICTIONARY_DATA)
    if not batch or message.type == "schema" or not _follow_field(metadata, batch, _BATCH_COMPRESSION):
        return 0
    buffers = _read_structs("<qq", metadata, batch, _BATCH_BUFFERS)
    return sum(max(_read_integer("<q", message.body, offset), 0) for offset, length in buffers if length)


def _read_integer(layout: str, data: bytes | pa.Buffer, offset: int) -> int:
    try:
        return int(struct.unpack_from(layout, data, offset)[0])
    except struct.error as error:
        raise OSError("its Arrow metadata is damaged") from error


def _follow_field(data: bytes, table: int, field_index: int) -> int | None:
    """Return the offset of the table or vector in a field of the FlatBuffers table at the offset `table`."""
    vtable, slot = table - _read_integer("<i", data, table), 4 + 2 * field_index
    field_offset = _read_integer("<H", data, vtable + slot) if slot < _read_integer("<H", data, vtable) else 0
    return table + field_offset + _read_integer("<I", data, table + field_offset) if field_offset else None


def _read_structs(layout: str, data: bytes, table: int, field_index: int) -> list[tuple[int, ...]]:
    if (vector := _follow_field(data, table, field_index)) is None:
        return []
    byte_count = _read_integer("<I", data, vector) * struct.calcsize(layout)
    return list(struct.iter_unpack(layout, data[vector + 4 : vector + 4 + byte_count]))
