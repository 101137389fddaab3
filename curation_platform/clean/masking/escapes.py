"""Decode HTML, URL and string-literal escapes, and map offsets back to the escaped text."""

import html
import re
import unicodedata
from bisect import bisect_right
from urllib.parse import unquote

_ESCAPE = re.compile(
    r"&(?:amp;)?(?:#[0-9]{1,6};?|#[xX][0-9a-fA-F]{1,5};?|(?:commat|period|lt|gt|quot|nbsp|[a-zA-Z](?:uml|acute));)"
    r"|%(?:25)?[0-7][0-9a-fA-F]|%[c-fC-F][0-9a-fA-F](?:%[89abAB][0-9a-fA-F]){1,3}"
    r"|(?:\x1b|\\(?:x1[bB]|033|u001[bB]|e))\[[0-9;]{0,16}m"  # A terminal color code.
    r"|\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[nrt@_.\\])|[＠﹫．]"
)
_CONTROL_CHARACTERS = {"n": "\n", "r": "\n", "t": "\t"}


class DecodedText:
    """`text` is `source` with each escape replaced by one character."""

    def __init__(self, source: str) -> None:
        self._decoded_offsets, self._shifts = [0], [0]
        self.text = _ESCAPE.sub(self._replace_escape, source)

    def get_source_offset(self, offset: int) -> int:
        return offset + self._shifts[bisect_right(self._decoded_offsets, offset) - 1]

    def _replace_escape(self, match: re.Match[str]) -> str:
        self._shifts.append(self._shifts[-1] + len(match[0]) - 1)
        self._decoded_offsets.append(match.end() - self._shifts[-1])
        return _decode_escape(match[0])[:1] or " "


def _decode_escape(escape: str) -> str:
    match escape[0]:
        case "&":
            return html.unescape(html.unescape(escape))
        case "%":
            return unquote(unquote(escape))
        case _ if "[" in escape:
            return " "
        case "\\":
            return chr(int(escape[2:], 16)) if escape[2:] else _CONTROL_CHARACTERS.get(escape[1], escape[1])
    return unicodedata.normalize("NFKC", escape)
