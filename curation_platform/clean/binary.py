"""Signals of binary data, either decoded as if it were text or written out in base64 or hexadecimal."""

import numpy as np
from numpy.typing import NDArray

from curation_platform.text.jit import njit_without_allocation
from curation_platform.text.words import SYMBOL, Tokens

# White space is text, and so are the backspace and escape characters of terminal output.
_IS_CONTROL = np.array([(code < 32 or code == 127) and chr(code) not in "\b\t\n\v\f\r\x1b" for code in range(129)])
_OTHER, _DIGIT, _LOWERCASE, _UPPERCASE = range(4)
_ASCII_CLASSES = np.array(
    [_DIGIT * c.isdigit() + _LOWERCASE * c.islower() + _UPPERCASE * c.isupper() for c in map(chr, range(129))]
)
_IS_HEX_DIGIT = np.array([chr(code) in "0123456789abcdefABCDEF" for code in range(129)])
_ZERO, _X = map(ord, "0x")
_MIN_BASE64_LENGTH, _MIN_FRAGMENT_LENGTH = 12, 3
# Base64 switches between digits, lowercase and uppercase at 64% of its characters, camel case at about 30%.
_MIN_CLASS_CHANGE_SHARE = 0.45
_MIN_HEX_RUN_LENGTH = 24


@njit_without_allocation
def measure_binary_data(tokens: Tokens) -> tuple[float, float]:
    """Return `control_character_share` and `encoded_data_share`."""
    control_count = visible_characters = 0
    for code in tokens.characters:
        control_count += _IS_CONTROL[min(code, 128)]
    word_characters = encoded_characters = hex_run_length = hex_run_classes = chunk_start = previous_end = 0
    for index in range(len(tokens.kind)):
        start, end = tokens.start[index], tokens.end[index]
        chunk_start, previous_end = start if start > previous_end else chunk_start, end
        visible_characters += end - start
        if tokens.kind[index] == SYMBOL:
            continue
        word_characters += end - start
        # Symbols split base85 and escaped bytes into short words, but no white space does.
        min_length = _MIN_FRAGMENT_LENGTH if start - chunk_start >= _MIN_BASE64_LENGTH else _MIN_BASE64_LENGTH
        if end - start >= min_length and _is_base64(tokens.characters, start, end):
            encoded_characters += end - start
            continue
        classes = _get_hex_classes(tokens.characters, start, end)
        if classes:
            hex_run_length += end - start
            hex_run_classes |= classes
        elif hex_run_length:
            encoded_characters += hex_run_length * _is_hex_dump(hex_run_length, hex_run_classes)
            hex_run_length = hex_run_classes = 0
    encoded_characters += hex_run_length * _is_hex_dump(hex_run_length, hex_run_classes)
    return control_count / max(visible_characters, control_count), encoded_characters / max(word_characters, 1)


@njit_without_allocation
def _get_hex_classes(characters: NDArray[np.uint32], start: int, end: int) -> int:
    """Return a bit for each character class in a word of hexadecimal bytes (`4f`, `0x4f`, `x4f`), or else 0."""
    if end - start > 2 and characters[start] == _ZERO and characters[start + 1] == _X:
        start += 2
    elif characters[start] == _X:
        start += 1
    if (end - start) % 2:
        return 0
    classes = 0
    for offset in range(start, end):
        code = min(characters[offset], 128)
        if not _IS_HEX_DIGIT[code]:
            return 0
        classes |= 1 << _ASCII_CLASSES[code]
    return classes


@njit_without_allocation
def _is_hex_dump(run_length: int, run_classes: int) -> bool:
    """A run without letters is a table of numbers."""
    return bool(run_length >= _MIN_HEX_RUN_LENGTH and run_classes > 1 << _DIGIT)


@njit_without_allocation
def _is_base64(characters: NDArray[np.uint32], start: int, end: int) -> bool:
    change_count = 0
    previous_class = _ASCII_CLASSES[min(characters[start], 128)]
    for offset in range(start, end):
        current_class = _ASCII_CLASSES[min(characters[offset], 128)]
        if current_class == _OTHER:
            return False
        change_count += current_class != previous_class
        previous_class = current_class
    return change_count >= _MIN_CLASS_CHANGE_SHARE * (end - start - 1)
