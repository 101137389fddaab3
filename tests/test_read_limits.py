"""The record limit and bounded memory, for every format."""

import tarfile
import tracemalloc
from compression import zstd

import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
from corpus import warc_record
from reading import get_column, get_reject_reasons, name_by_first_value, read_file

from curation_platform.errors import CurationError
from curation_platform.ingest.chunks import iter_chunks
from curation_platform.ingest.fields import InputSettings
from curation_platform.ingest.formats import create_formats
from curation_platform.ingest.records import MAX_RECORD_BYTES

BLOCK = b"word " * (1 << 18)
OVERSIZED_BLOCK_COUNT = MAX_RECORD_BYTES // len(BLOCK) + 1


def write_compressed(path, prefix, block_count, suffix, block=BLOCK):
    """Concatenated zstd frames are one stream, so a large file takes no time to write."""
    path.write_bytes(zstd.compress(prefix) + zstd.compress(block) * block_count + zstd.compress(suffix))
    return path


def create_warc_header(length):
    return b"WARC/1.0\r\nWARC-Type: conversion\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n" % length


OVERSIZED_BYTES = OVERSIZED_BLOCK_COUNT * len(BLOCK)
ARC_HEADER = b"http://a.example/ 192.0.2.1 20080430204825 text/plain %d\n"
OVERSIZED_RECORDS = {
    "a.jsonl": (b'{"text": "', b'"}\n{"text": "next"}'),
    "a.csv": (b"id,text\n1,", b"\n2,next\n"),
    "quoted.csv": (b'id,text\n1,"', b'"\n2,next\n'),
    "a.tsv": (b'id\ttext\n1\t"', b"\n2\tnext\n"),
    "a.wet": (create_warc_header(OVERSIZED_BYTES), b"\r\n\r\n" + create_warc_header(4) + b"next\r\n\r\n"),
    "a.arc": (
        b"filedesc://a 0 20080430204825 text/plain 0\n" + ARC_HEADER % OVERSIZED_BYTES,
        b"\n" + ARC_HEADER % 4 + b"next\n",
    ),
}


@pytest.mark.parametrize("name", OVERSIZED_RECORDS)
def test_an_oversized_record_is_rejected_and_the_next_is_read(tmp_path, name):
    prefix, suffix = OVERSIZED_RECORDS[name]
    parsed = read_file(write_compressed(tmp_path / f"{name}.zst", prefix, OVERSIZED_BLOCK_COUNT, suffix))
    assert get_column(parsed.rejects, "reason") == ["too_large"]
    assert get_column(parsed.documents, "text") == ["next"]


@pytest.mark.parametrize("name", ["a.txt.zst", "a.html.zst"])
def test_an_oversized_document_file_is_rejected_without_reading_the_rest(tmp_path, name):
    path = write_compressed(tmp_path / name, b"", 2 * OVERSIZED_BLOCK_COUNT, b"")
    assert get_reject_reasons(read_file(path, path.read_bytes() + b"damage")) == {1: "too_large"}


def create_pax_header(size):
    info = tarfile.TarInfo("header")
    info.type, info.size = tarfile.XHDTYPE, size
    return info.tobuf()


@pytest.mark.parametrize(
    ("name", "prefix", "block"),
    [
        ("lines-in-quotes.csv", b'id,text\n1,"', (b"word " * 200 + b"\n") * 1000),
        ("cell.csv", b"id,text\n1,", BLOCK),
        ("header.csv", b"text,", BLOCK),
        ("array.json", b'[{"text": "', BLOCK),
        ("header.warc", b"WARC/1.0\r\nWARC-Type: ", BLOCK),
        ("header.tar", create_pax_header(2 << 30), BLOCK),
    ],
    ids=name_by_first_value,
)
def test_a_record_with_no_end_in_reach_fails_the_file_in_bounded_memory(tmp_path, name, prefix, block):
    path = write_compressed(tmp_path / f"{name}.zst", prefix, 2048, b"", block)
    tracemalloc.start()
    try:
        with pytest.raises(CurationError, match=name):
            read_file(path)
        assert tracemalloc.get_traced_memory()[1] < 6 * MAX_RECORD_BYTES
    finally:
        tracemalloc.stop()


def test_the_limit_counts_bytes_not_characters(tmp_path):
    path = write_compressed(tmp_path / "a.txt.zst", b"", 65, b"", "😀".encode() * (1 << 18))
    assert get_reject_reasons(read_file(path)) == {1: "too_large"}


def test_an_oversized_content_encoded_body_is_rejected(tmp_path):
    record = warc_record("https://a.example/", zstd.compress(BLOCK) * 2048, headers="Content-Encoding: zstd\r\n")
    assert get_reject_reasons(read_file(tmp_path / "a.warc", record)) == {1: "too_large"}


def test_content_encoded_bodies_fill_a_chunk_by_their_decoded_size(tmp_path):
    record = warc_record(
        "https://a.example/", zstd.compress(BLOCK) * 26, "text/plain", headers="Content-Encoding: zstd\r\n"
    )
    (path := tmp_path / "a.warc").write_bytes(record * 4)
    assert list(map(len, iter_chunks([("a", path)], create_formats(InputSettings())))) == [2, 2]


def test_parquet_with_a_large_repeated_value_is_read_in_bounded_memory(tmp_path):
    values = pa.DictionaryArray.from_arrays([0] * 128, ["word " * (1 << 20)])
    pq.write_table(pa.table({"text": values}), path := tmp_path / "a.parquet", compression="zstd", store_schema=False)
    baseline, peak, row_count = pa.total_allocated_bytes(), 0, 0
    for chunk in iter_chunks([("a", path)], create_formats(InputSettings())):
        peak, row_count = max(peak, pa.total_allocated_bytes() - baseline), row_count + len(chunk)
    assert row_count == 128 and peak < 0.6 * 128 * (5 << 20)


@pytest.mark.parametrize("write", [pq.write_table, feather.write_feather], ids=["a.parquet", "a.feather"])
def test_an_oversized_row_of_a_columnar_file_is_rejected(tmp_path, write):
    path = tmp_path / ("a.parquet" if write is pq.write_table else "a.feather")
    write(pa.table({"text": ["first", "x" * (MAX_RECORD_BYTES + 1), "last"]}), path)
    parsed = read_file(path)
    assert get_reject_reasons(parsed) == {2: "too_large"} and get_column(parsed.documents, "text") == ["first", "last"]


def test_an_arrow_batch_that_decompresses_past_its_limit_is_refused(tmp_path):
    feather.write_feather(pa.table({"text": ["x" * 123_456]}), path := tmp_path / "a.feather")
    data = path.read_bytes().replace(
        (123_456).to_bytes(8, "little") + b"\x04\x22", (2 << 30).to_bytes(8, "little") + b"\x04\x22"
    )
    with pytest.raises(CurationError, match="2,048 MiB"):
        read_file(path, data)


def test_rows_that_each_reopen_a_quote_fail_in_linear_time(tmp_path):
    with pytest.raises(CurationError, match="unclosed quote"):
        read_file(tmp_path / "a.csv", b"id,text\n" + b'a","b\n' * 20_000)
