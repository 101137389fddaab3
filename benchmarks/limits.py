"""The time and peak memory of `curate run` on files with records near or past the size limit."""

import bz2
import gzip
import lzma
import tarfile
from compression import zstd
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from harness import Given
from measure import CURATE, cost_of

MIB = 1 << 20
CAP_GB = 2
BLOCK = (b"word " * MIB)[: 4 * MIB]
COMPRESSORS = {".gz": gzip.compress, ".zst": zstd.compress, ".xz": lzma.compress, ".bz2": bz2.compress}
# A refused file is an expected result, so the exit status is ignored.
IGNORE_STATUS = "sh", "-c", '"$@" || true', "sh"


def write_repeated(path: Path, prefix: bytes, mebibytes: int, suffix: bytes, block: bytes = BLOCK) -> None:
    """Concatenated compressed streams are one stream, so `block` is compressed only once."""
    compress = COMPRESSORS[path.suffix]
    path.write_bytes(compress(prefix) + compress(block) * (mebibytes * MIB // len(block)) + compress(suffix))


def write_cell(path: Path, block: bytes = BLOCK) -> None:
    write_repeated(path, b'id,text\n1,"', 2048, b'"\n2,next\n', block)


def write_tar(path: Path) -> None:
    info = tarfile.TarInfo("member.csv")
    info.size = 2048 * MIB + 512
    write_repeated(path, info.tobuf() + b"id,text\n1,".ljust(512), 2048, bytes(1024))


def write_encoded_bodies(path: Path) -> None:
    block = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Encoding: gzip\r\n\r\n"
    block += gzip.compress(BLOCK * 15)
    header = b"WARC/1.0\r\nWARC-Type: response\r\nContent-Type: application/http\r\nContent-Length: %d\r\n\r\n"
    path.write_bytes((header % len(block) + block + b"\r\n\r\n") * 48)


def create_large_rows(distinct_count: int, row_count: int = 128, small_row_count: int = 0) -> pa.Table:
    values = [pa.array([f"{index} " + "word " * (12 * MIB)]) for index in range(distinct_count)]
    small_rows = pa.array(["small"] * small_row_count, pa.string())
    return pa.table({"text": pa.chunked_array([small_rows, *values * (row_count // distinct_count)])})


def write_parquet(path: Path, table: pa.Table, **options) -> None:
    pq.write_table(table, path, compression="zstd", write_statistics=False, **options)


def write_arrow(path: Path) -> None:
    table = create_large_rows(4, 32).combine_chunks()
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


INPUTS = {
    **{f"2-GiB-cell.csv{suffix}": write_cell for suffix in COMPRESSORS},
    "2-GiB-cell-of-lines.csv.gz": lambda path: write_cell(path, b"word word word.\n" * (MIB // 4)),
    "100-MiB-row.csv.gz": lambda path: write_repeated(path, b"id,text\n1,", 100, b"\n2,next\n", b"a," * MIB),
    "2-GiB-member.tar.gz": write_tar,
    "2-GiB-line.jsonl.gz": lambda path: write_repeated(path, b'{"text": "', 2048, b'"}\n{"text": "next"}'),
    "2-GiB-element.json.gz": lambda path: write_repeated(path, b'[{"text": "', 2048, b'"}]'),
    "2-GiB-page.html.gz": lambda path: write_repeated(path, b"<p>", 2048, b"</p>"),
    "2-GiB-header.warc.gz": lambda path: write_repeated(path, b"WARC/1.0\r\nWARC-Type: ", 2048, b"\r\n\r\n"),
    "48-encoded-bodies-of-60-MiB.warc": write_encoded_bodies,
    "128-rows-of-60-MiB.parquet": lambda path: write_parquet(path, create_large_rows(4), use_dictionary=False),
    "128-rows-of-60-MiB-in-a-dictionary.parquet": lambda path: write_parquet(
        path, create_large_rows(1), dictionary_pagesize_limit=1 << 30
    ),
    "32-rows-of-60-MiB-after-20000-small.parquet": lambda path: write_parquet(
        path, create_large_rows(4, 32, 20_000), use_dictionary=False
    ),
    "32-rows-of-60-MiB-in-one-batch.arrow": write_arrow,
}


def read_oversized_records(given: Given):
    for name, write in INPUTS.items():
        write(path := given.scratch / name)
        arguments = "run", path, "--until", "raw_documents", "--preset", "cpu", "--home", given.scratch / f"{name}.home"
        yield cost_of(*IGNORE_STATUS, *CURATE, *arguments).row(name, within_gb=CAP_GB)
        path.unlink()
