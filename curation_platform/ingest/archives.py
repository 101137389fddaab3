"""List the members of tar and zip archives as streams. No member is written to disk under its own name."""

import io
import stat
import tarfile
import zipfile
from collections.abc import Iterator
from typing import Any, NamedTuple, Self, cast

from curation_platform.ingest.streams import BUFFER_BYTES, open_random_access

_MAX_TAR_HEADER_BYTES = 16 << 20


class Member(NamedTuple):
    name: str
    size: int
    stream: io.BufferedReader | None  # None for a link or a special file. Valid until the next member is listed.


def iter_members(stream: io.BufferedReader, suffix: str) -> Iterator[Member]:
    """Yield the files in the archive `stream`, in stored order and under unique relative names."""
    name_counts: dict[str, int] = {}
    for member in _iter_tar(stream) if suffix == ".tar" else _iter_zip(stream):
        name = member.name.encode(errors="surrogateescape").decode(errors="backslashreplace")
        name = "/".join(part for part in name.split("/") if part not in ("", "."))
        # `tar --append` can store a name twice, and two documents must not get one doc_id.
        name_counts[name] = name_counts.get(name, 0) + 1
        yield member._replace(name=name if name_counts[name] == 1 else f"({name_counts[name]})/{name}")


def _iter_zip(stream: io.BufferedReader) -> Iterator[Member]:
    with open_random_access(stream) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                for info in (info for info in archive.infolist() if not info.is_dir()):
                    if stat.S_ISLNK(info.external_attr >> 16):
                        yield Member(info.filename, 0, None)
                    elif info.flag_bits & 1:
                        raise OSError(f"the member {info.filename} is encrypted; extract the archive first")
                    else:
                        yield Member(info.filename, info.file_size, _add_buffer(archive.open(info)))
        except NotImplementedError as error:  # Such as Deflate64.
            raise OSError(f"{error}; extract the archive first") from error


def _add_buffer(stream: Any) -> io.BufferedReader:
    return io.BufferedReader(stream, BUFFER_BYTES)


class _StrictTarInfo(tarfile.TarInfo):
    """`tarfile` treats a damaged or truncated header as the end of the archive, which would lose the rest."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if str(error) == "end of file header" and isinstance(
                reader := cast(object, archive.fileobj), _BoundedReader
            ):
                reader.zero_byte_count += tarfile.BLOCKSIZE
            if str(error) in ("end of file header", "empty header"):
                raise
            raise OSError(f"{error} at byte {archive.offset:,} of the tar archive") from error


class _BoundedReader:
    """A forward-only file for `tarfile`, which would otherwise load a header into memory whatever its size."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream, self.offset, self.max_offset = stream, 0, _MAX_TAR_HEADER_BYTES
        self.zero_byte_count = 0  # In the blocks of zeros since the last member.

    def read(self, size: int) -> bytes:
        if self.offset + size > self.max_offset:
            raise OSError(f"a tar header exceeds {_MAX_TAR_HEADER_BYTES >> 20} MiB")
        data = self._stream.read(size)
        self.offset += len(data)
        return data

    def seek(self, offset: int) -> None:
        while self.offset < offset and self.read(min(offset - self.offset, BUFFER_BYTES)):
            pass

    def tell(self) -> int:
        return self.offset

    def seekable(self) -> bool:
        return False


def _iter_tar(stream: io.BufferedReader) -> Iterator[Member]:
    reader: Any = _BoundedReader(stream)
    data_end = archive_start = 0
    # `ignore_zeros` reads concatenated archives, and reads to the end, where a compressed stream has its checksum.
    with tarfile.TarFile(fileobj=reader, tarinfo=_StrictTarInfo, ignore_zeros=True, stream=True) as archive:
        while info := archive.next():
            if reader.zero_byte_count:
                _require_end_marker(archive_start, data_end, reader.zero_byte_count)
                archive_start, reader.zero_byte_count = data_end + reader.zero_byte_count, 0
            data_end = archive.offset
            reader.max_offset = data_end + _MAX_TAR_HEADER_BYTES
            if info.isreg() and not info.issparse():
                yield Member(info.name, info.size, archive.extractfile(info))  # type: ignore[arg-type]
            elif not info.isdir():
                yield Member(info.name, 0, None)
    if reader.offset <= data_end:
        raise EOFError("the tar archive is truncated: it has no end marker")
    if archive_start:
        _require_end_marker(archive_start, data_end, reader.zero_byte_count)


def _require_end_marker(archive_start: int, data_end: int, zero_byte_count: int) -> None:
    """Distinguish concatenated archives from zeroed members: an archive ends with two blocks or a padded record."""
    is_padded = (data_end + zero_byte_count - archive_start) % tarfile.RECORDSIZE == 0
    if not is_padded and zero_byte_count != 2 * tarfile.BLOCKSIZE:
        raise OSError(
            f"zeros replace a member before byte {data_end + zero_byte_count:,} of the tar archive; if it is a "
            "concatenation of archives, extract it with tar --ignore-zeros"
        )
