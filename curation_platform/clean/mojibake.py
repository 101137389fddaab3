"""Count the characters that result from decoding text with the wrong encoding.

A single sequence proves little: Portuguese `AMANHÃ”` and Ukrainian `Ці` are valid UTF-8 in their own code pages. But
a wrong encoding garbles every non-ASCII character. So each hypothesis is tested on the document as a whole, and counts
only if it explains a large share of the non-ASCII characters.
"""

from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from curation_platform.text.jit import njit_without_allocation

# The encodings that UTF-8 is commonly mistaken for. The first also covers Latin-1.
_SINGLE_BYTE_ENCODINGS = ("cp1252", "cp1250", "cp1251", "cp1256", "cp874", "koi8_r", "cp866", "mac_roman", "cp437")
_DOUBLE_BYTE_ENCODINGS = ("gbk", "big5", "cp932", "cp949")
_TABLE_SIZE = 0x10000
_REPLACEMENT_CHARACTER = 0xFFFD
# Windows-1252 rarely gives valid UTF-8 by chance, so it can explain a page of which only a part is garbled.
_MIN_CP1252_SHARE, _MIN_EXPLAINED_SHARE = 0.3, 0.6
_MIN_LEGACY_RUN_SHARE, _MIN_LEGACY_CHARACTERS = 0.25, 16
_MIN_LEGACY_RUN_LENGTH = _MIN_INVERTED_CAPITALS = 4
_SPACE, _CYRILLIC_UPPERCASE, _CYRILLIC_LOWERCASE, _CYRILLIC_END = 0x20, 0x410, 0x430, 0x450
_A, _Z = map(ord, "AZ")
_SAMPLE_WINDOW_COUNT, _SAMPLE_WINDOW_LENGTH = 4, 48

ByteTables = NDArray[np.uint16]
Offsets = NDArray[np.int32]
Characters = NDArray[np.uint32]


@cache
def get_byte_tables() -> ByteTables:
    """Return, for each encoding and non-ASCII code point, its one or two bytes, or 0 if the encoding lacks it."""
    single_bytes = list(range(0x80, 0x100))
    byte_pairs = [lead << 8 | trail for lead in range(0x81, 0xFF) for trail in range(0x40, 0xFF)]
    encodings = _SINGLE_BYTE_ENCODINGS + _DOUBLE_BYTE_ENCODINGS
    tables = np.zeros((len(encodings), _TABLE_SIZE), np.uint16)
    tables[:, 0x80:0xA0] = np.arange(0x80, 0xA0)  # Decoders map undefined bytes to the C1 control characters.
    for table, encoding in zip(tables, encodings, strict=True):
        values = single_bytes + byte_pairs * (encoding in _DOUBLE_BYTE_ENCODINGS)
        encoded = b"\n".join(value.to_bytes(1 + (value > 0xFF)) for value in values)
        for value, decoded in zip(values, encoded.decode(encoding, "replace").split("\n"), strict=True):
            # East Asian encodings also have Cyrillic and Greek letters, some as valid UTF-8.
            if len(decoded) == 1 and ord(decoded) != _REPLACEMENT_CHARACTER and (value <= 0xFF or decoded > "\u2000"):
                table[ord(decoded)] = value
    # In Mac OS Roman, a no-break space before a bullet or an accented letter is valid UTF-8.
    tables[encodings.index("mac_roman"), 0xA0] = 0
    return tables


@njit(cache=True)
def count_garbled_characters(characters: Characters, byte_tables: ByteTables) -> int:
    """Estimate how many characters of the original text are garbled or lost in `characters`."""
    offsets, non_ascii_count, lost_count = np.empty(len(characters), np.int32), 0, 0
    for offset, code in enumerate(characters):
        if code >= 0x80:
            offsets[non_ascii_count] = offset
            non_ascii_count += 1
            lost_count += code == _REPLACEMENT_CHARACTER or code < 0xA0  # A C1 control character is an undefined byte.
    if not non_ascii_count:
        return 0
    sample = _sample_offsets(offsets[:non_ascii_count])
    garbled_count = _count_legacy_runs(characters, sample, byte_tables[0])
    if garbled_count < max(_MIN_LEGACY_RUN_SHARE * len(sample), _MIN_LEGACY_CHARACTERS):
        garbled_count = _count_inverted_words(characters, sample)
    for index, table in enumerate(byte_tables):
        min_count = (_MIN_EXPLAINED_SHARE if index else _MIN_CP1252_SHARE) * len(sample)
        if _count_encodable(characters, sample, table) < min_count:
            continue
        sequence_count, explained_count = _count_utf8_sequences(characters, sample, table)
        if explained_count >= min_count:
            garbled_count = max(garbled_count, sequence_count)
    return max(lost_count, garbled_count * non_ascii_count // len(sample))


@njit(cache=True)
def _sample_offsets(offsets: Offsets) -> Offsets:
    """Return evenly spaced windows of `offsets`, which bounds the cost of testing each encoding."""
    if len(offsets) <= _SAMPLE_WINDOW_COUNT * _SAMPLE_WINDOW_LENGTH:
        return offsets
    sample = np.empty(_SAMPLE_WINDOW_COUNT * _SAMPLE_WINDOW_LENGTH, np.int32)
    for window in range(_SAMPLE_WINDOW_COUNT):
        start = len(offsets) * window // _SAMPLE_WINDOW_COUNT
        for index in range(_SAMPLE_WINDOW_LENGTH):
            sample[window * _SAMPLE_WINDOW_LENGTH + index] = offsets[start + index]
    return sample


@njit_without_allocation
def _count_encodable(characters: Characters, offsets: Offsets, table: NDArray[np.uint16]) -> int:
    count = 0
    for offset in offsets:
        count += table[min(characters[offset], _TABLE_SIZE - 1)] != 0
    return count


@njit_without_allocation
def _count_utf8_sequences(characters: Characters, offsets: Offsets, table: NDArray[np.uint16]) -> tuple[int, int]:
    """Encode the characters at `offsets` with `table`, and count the UTF-8 sequences and the characters in them."""
    sequence_count = 0
    explained_count = sequence_size = pending_size = 0.0
    code = missing_bytes = byte_index = 0
    previous_offset = previous_end = previous_code = -2
    for offset in offsets:
        value = int(np.int64(table[min(characters[offset], _TABLE_SIZE - 1)]))
        if offset != previous_offset + 1:
            missing_bytes = 0
            byte_index += 1
        previous_offset = offset
        byte_count = 1 + (value > 0xFF)
        for shift in range(8 * byte_count - 8, -1, -8):
            byte = value >> shift & 0xFF
            byte_index += 1
            if 0xC2 <= byte <= 0xF0:
                missing_bytes = 1 + (byte >= 0xE0) + (byte >= 0xF0)
                code, sequence_size = byte & (0x3F >> missing_bytes), 1 / byte_count
            elif missing_bytes and 0x80 <= byte < 0xC0:
                code, missing_bytes = code << 6 | byte & 0x3F, missing_bytes - 1
                sequence_size += 1 / byte_count
                if not missing_bytes:
                    length = 2 + (code >= 0x800) + (code >= 0x10000)
                    continues_word = byte_index - length == previous_end and _is_same_script(code, previous_code)
                    if continues_word and pending_size:
                        sequence_count += 1
                        explained_count += pending_size
                    # The first character of a word in another script counts once a second one follows it.
                    pending_size = sequence_size
                    if continues_word or (_occurs_alone(code) and not _follows_capitals(characters, offset - 1)):
                        sequence_count += 1
                        explained_count, pending_size = explained_count + sequence_size, 0.0
                    previous_end, previous_code = byte_index, code
            else:
                missing_bytes = 0
    return sequence_count, round(explained_count)


@njit_without_allocation
def _occurs_alone(code: int) -> bool:
    """Return whether `code` is common between ASCII characters: a Latin letter, punctuation, a symbol or an emoji."""
    return 0xA0 <= code < 0x370 or 0x1E00 <= code < 0x1F00 or 0x2000 <= code < 0x2800 or 0xFE00 <= code < 0x20000


@njit_without_allocation
def _follows_capitals(characters: Characters, offset: int) -> bool:
    """Return whether two ASCII capitals precede `offset`, as they do the `Ã` of `AMANHÃ”`."""
    return bool(offset >= 2 and _A <= characters[offset - 1] <= _Z and _A <= characters[offset - 2] <= _Z)


@njit_without_allocation
def _is_same_script(code: int, previous_code: int) -> bool:
    return abs(code - previous_code) < 0x80 or min(code, previous_code) >= 0x3000


@njit_without_allocation
def _count_legacy_runs(characters: Characters, offsets: Offsets, cp1252: NDArray[np.uint16]) -> int:
    """Count the characters in long runs of varied Windows-1252 characters, such as `Ïðèâåò`.

    Cyrillic, Greek, Hebrew, Arabic, Thai and East Asian encodings give such runs when read as Windows-1252.
    """
    total_length = run_length = 0
    previous_offset = -2
    for offset in offsets:
        if offset != previous_offset + 1:
            run_length = 0
        previous_offset = offset
        code = min(characters[offset], _TABLE_SIZE - 1)
        if not cp1252[code]:
            run_length = 0
        elif not run_length or (code != characters[offset - 1] and (run_length < 2 or code != characters[offset - 2])):
            run_length += 1
            total_length += (
                _MIN_LEGACY_RUN_LENGTH if run_length == _MIN_LEGACY_RUN_LENGTH else run_length > _MIN_LEGACY_RUN_LENGTH
            )
    return total_length


@njit_without_allocation
def _count_inverted_words(characters: Characters, offsets: Offsets) -> int:
    """Count words such as `рТЙЧЕФ`. KOI8-R and Windows-1251 have their Cyrillic cases in each other's ranges."""
    word_count = 0
    for offset in offsets:
        if _CYRILLIC_LOWERCASE <= characters[offset] < _CYRILLIC_END and (
            not offset or characters[offset - 1] <= _SPACE
        ):
            capital_count = 0
            for code in characters[offset + 1 : offset + 1 + _MIN_INVERTED_CAPITALS]:
                capital_count += _CYRILLIC_UPPERCASE <= code < _CYRILLIC_LOWERCASE
            word_count += capital_count == _MIN_INVERTED_CAPITALS
    return word_count if word_count >= 2 else 0
