"""Windows over a document, for models whose context is shorter than the document."""

import math


def spread_windows(text: str, size: int, max_windows: int) -> list[str]:
    """Split `text` into at most `max_windows` equal parts, of about `size` bytes unless the text needs larger ones.

    A model reads each part from its start until its context is full. So each part is truncated to three
    times `size` characters, which avoids tokenizing text that the model does not read.
    """
    if max_windows == 1:
        return [text[: 3 * size]]
    window_count = max(1, min(max_windows, math.ceil(len(text.encode()) / size)))
    starts = [_find_word_start(text, len(text) * index // window_count) for index in range(window_count)]
    ends = [*starts[1:], len(text)]
    return [text[start : min(end, start + 3 * size)] for start, end in zip(starts, ends, strict=True)]


def _find_word_start(text: str, offset: int) -> int:
    space_offset = text.rfind(" ", max(0, offset - 16), offset + 1)
    return space_offset if space_offset > 0 else offset
