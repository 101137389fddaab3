"""Decompress a byte stream, and give random access to one that has none."""

import bz2
import io
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Buffer, Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from functools import partial
from pathlib import PurePath
from tempfile import TemporaryFile
from typing import Any, Protocol

import pyarrow as pa
from isal import igzip, igzip_lib

from curation_platform.errors import CurationError, first_line

BUFFER_BYTES = 128 << 10
_MAX_DICTIONARY_BYTES = 16 << 20
_GZIP_MAGIC, _ZSTD_MAGIC = b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd"
_ZSTD_DICTIONARY_FRAME_MAGIC = b"\x5d\x2a\x4d\x18"
_READ_ERRORS: tuple[Any, ...] = (
    OSError,
    EOFError,
    UnicodeError,
    igzip_lib.IsalError,
    lzma.LZMAError,
    pa.ArrowException,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
)


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def read_at_most(stream: Readable, max_bytes: int) -> bytes:
    """Read in blocks, because `stream.read(max_bytes)` allocates `max_bytes` even for a short stream."""
    blocks = []
    while max_bytes and (block := stream.read(min(max_bytes, BUFFER_BYTES))):
        blocks.append(block)
        max_bytes -= len(block)
    return b"".join(blocks)


def _open_zstd(stream: io.BufferedReader) -> zstd.ZstdFile:
    """Accept windows up to `--long=31`, and the dictionary that a `.warc.zst` file has in its first frame."""
    dictionary = None
    if stream.peek(4).startswith(_ZSTD_DICTIONARY_FRAME_MAGIC):
        frame_size = int.from_bytes(stream.read(8)[4:], "little")
        content = stream.read(min(frame_size, _MAX_DICTIONARY_BYTES + 1))
        if content.startswith(_ZSTD_MAGIC):
            content = zstd.ZstdDecompressor().decompress(content, _MAX_DICTIONARY_BYTES + 1)
        if max(frame_size, len(content)) > _MAX_DICTIONARY_BYTES:
            raise OSError(f"its zstd dictionary exceeds {_MAX_DICTIONARY_BYTES >> 20} MiB")
        try:
            dictionary = zstd.ZstdDict(content)
        except ValueError as error:
            raise OSError("its zstd dictionary is invalid") from error
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
    return zstd.ZstdFile(stream, zstd_dict=dictionary, options=options)


class _MultiStreamReader(io.RawIOBase):
    """Reads concatenated xz or bzip2 streams. `lzma.open` and `bz2.open` take padding or a damaged one for the end."""

    def __init__(
        self, decompressor_type: type[lzma.LZMADecompressor | bz2.BZ2Decompressor], stream: io.BufferedReader
    ) -> None:
        self._stream, self._decompressor = stream, decompressor_type()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer, /) -> int:
        view, data = memoryview(buffer), b""
        while view.nbytes and not data:
            block = b""
            if self._decompressor.eof:
                block = self._decompressor.unused_data
                while not (block := block.lstrip(b"\0")):
                    if not (block := self._stream.read(BUFFER_BYTES)):
                        return 0
                self._decompressor = type(self._decompressor)()
            elif self._decompressor.needs_input and not (block := self._stream.read(BUFFER_BYTES)):
                raise EOFError("the compressed file is truncated")
            data = self._decompressor.decompress(block, view.nbytes)
        view[: len(data)] = data
        return len(data)


_DECOMPRESSORS: dict[str, Callable[[io.BufferedReader], Any]] = {
    ".gz": igzip.open,
    ".zst": _open_zstd,
    ".zstd": _open_zstd,
    ".xz": partial(_MultiStreamReader, lzma.LZMADecompressor),
    ".bz2": partial(_MultiStreamReader, bz2.BZ2Decompressor),
}
COMPRESSION_SUFFIXES = tuple(_DECOMPRESSORS)
_TAR_ABBREVIATIONS = {".tgz": ".gz", ".tzst": ".zst", ".txz": ".xz", ".tbz2": ".bz2", ".tbz": ".bz2"}


def split_suffixes(name: str) -> tuple[str, str | None]:
    """Return the format suffix and the compression suffix of the file `name`, in lower case."""
    path = PurePath(name.lower())
    if path.suffix in _TAR_ABBREVIATIONS:
        return ".tar", _TAR_ABBREVIATIONS[path.suffix]
    return (PurePath(path.stem).suffix, path.suffix) if path.suffix in _DECOMPRESSORS else (path.suffix, None)


def decompress(stream: io.BufferedReader, name: str) -> io.BufferedReader:
    """Decompress `stream` by the suffix of `name`. gzip and zstd are also recognized without one."""
    head = stream.peek(4)
    by_magic = ".gz" if head.startswith(_GZIP_MAGIC) else ".zst" if head.startswith(_ZSTD_MAGIC) else None
    if (compression := split_suffixes(name)[1] or by_magic) is None:
        return stream
    if not head:
        raise EOFError("the compressed file has 0 bytes, as after a failed download")
    return io.BufferedReader(_DECOMPRESSORS[compression](stream), BUFFER_BYTES)


@contextmanager
def open_random_access(stream: io.BufferedReader) -> Iterator[io.BufferedReader]:
    """Yield `stream` if it is a file on disk, otherwise a copy in an anonymous temporary file."""
    if isinstance(stream.raw, io.FileIO):
        yield stream
        return
    with TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.flush()
        with open(copy.fileno(), "rb", closefd=False) as reader:
            reader.seek(0)
            yield reader


@contextmanager
def report_read_errors(location: object) -> Iterator[None]:
    """Convert any failure to read or decompress into a `CurationError` that names `location`."""
    try:
        yield
    except _READ_ERRORS as error:
        raise CurationError(f"cannot read {location}: {first_line(error)}") from error
