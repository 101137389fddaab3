"""Track byte offsets in a WARC stream, and find the records that a wrong Content-Length covers."""

import re
from collections import deque
from io import BufferedReader

from curation_platform.ingest.records import MAX_RECORD_BYTES

_MAX_RETAINED_BYTES = MAX_RECORD_BYTES + (1 << 20)
_RECORD_START = re.compile(rb"\n\r?\n(?=WARC/\d\.\d+\r?\n[\w-]+:)")
_HEADER_END = re.compile(rb"\n\r?\n")
_CONTENT_LENGTH = re.compile(rb"\nContent-Length: *(\d{1,18})", re.I)


class RewindableReader:
    """Gives fastwarc the offsets of a stream that cannot seek, and retains the blocks of the current record."""

    def __init__(self, stream: BufferedReader) -> None:
        self._stream = stream
        self._retained: deque[bytes] = deque()
        self._pending: deque[bytes] = deque()
        self._offset = self._retained_offset = self._read_size = self._reread_size = 0

    def read(self, size: int = -1) -> bytes:
        if not self._pending:
            data = self._stream.read(size)
            self._read_size += len(data)
        elif 0 <= size < len(data := self._pending.popleft()):
            self._pending.appendleft(data[size:])
            data = data[:size]
        self._offset += len(data)
        self._retained.append(data)
        self.release_before(self._offset - _MAX_RETAINED_BYTES)
        return data

    def tell(self) -> int:
        return self._offset

    def seek(self, offset: int, whence: int = 0) -> int:
        if (offset, whence) not in ((0, 1), (self._offset, 0)):
            raise OSError("the stream cannot seek")
        return self._offset

    def close(self) -> None:
        pass

    def release_before(self, offset: int) -> None:
        while self._retained and self._retained_offset + len(self._retained[0]) <= offset:
            self._retained_offset += len(self._retained.popleft())

    def rewind_to_inner_record(self, start: int, end: int) -> bool:
        """Continue from the first record header between the offsets `start` and `end`, if there is one, as offset 0."""
        data = b"".join(self._retained)
        match = _RECORD_START.search(data, max(start - self._retained_offset, 0), max(end - self._retained_offset, 0))
        if match is None or start < self._retained_offset:
            return False
        self._reread_size += end - start
        if self._reread_size > 8 * self._read_size + (1 << 20):  # Keeps the total time linear.
            raise OSError("too many of its records have a wrong Content-Length")
        index = match.end()
        blocks = []
        for block in self._retained:
            if index < len(block):
                blocks.append(block[max(index, 0) :])
            index -= len(block)
        self._pending.extendleft(reversed(blocks))
        self._retained.clear()
        self._offset = self._retained_offset = 0
        return True


def ends_with_record(block: bytes, tolerance: int) -> bool:
    """Whether the last WARC record inside `block` ends where `block` does, to within `tolerance` bytes."""
    start = block.rfind(b"\nWARC/")
    if start < 0 or not _RECORD_START.search(block, max(start - 2, 0), start + 64):
        return False
    header_end = _HEADER_END.search(block, start)
    length = header_end and _CONTENT_LENGTH.search(block, start, header_end.start())
    return bool(header_end and length and abs(len(block) - header_end.end() - int(length[1])) <= tolerance)
