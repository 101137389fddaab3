"""Private keys, and secrets in URLs and connection strings."""

import re
from collections.abc import Iterator

from curation_platform.clean.masking import tokens
from curation_platform.clean.masking.detector import Detector, Replacement, Span, get_prefix

PRIVATE_KEY_PLACEHOLDER, PASSWORD_PLACEHOLDER = "REDACTED_PRIVATE_KEY", "REDACTED_PASSWORD"

_KEY_HEADER = r"BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?|Private-Lines: [0-9]+"
# What can separate two lines of a key: line breaks, their escapes, string concatenation and comment markers.
_LINE_SEPARATOR = r"(?:\\+[nrt]|<br ?/?>|&#\w{1,4};|[bru](?=[\"'])|(?:\+|//)(?=[\s\"'])|[^\w+/]){0,96}+"
_ARMOR_FIELDS = re.compile(
    rf"(?:{_LINE_SEPARATOR}(?:Proc-Type: ?[\w,]+|DEK-Info: ?[\w,-]+|(?:Version|Comment): [^\n\\]{{0,96}})){{0,4}}"
)
_KEY_LINE = re.compile(rf"{_LINE_SEPARATOR}((?:[A-Za-z0-9+/]|\\/)++=*)")
_MIN_KEY_LINE_LENGTH, _MAX_SHORT_LINES = 32, 3

_URL_SECRET_CANDIDATE = (
    r":(?:\\?/){2}(?:[^\s/:]{0,128}:[^\s/]{1,256}|[A-Za-z0-9_-]{0,64}:[!-.0-?A-~]{1,64}/[!-?A-~]{0,64}|[0-9a-f]{32,64})@"
    r"|[?&;](?:[pP]ass(?:word|wd)?|pwd|PWD|sig)=|:(?:thin|oci):[A-Za-z0-9_]{1,64}/[!-?A-~]{1,64}@|@(?:tcp|unix)\("
)
_USER_INFO = re.compile(r"(?::(?:\\?/){2}[^:\"'<>?#]*:(?![0-9]{1,5}[?#,;)/])|:(?:thin|oci):\w+/)([^\"`]+)@\Z")
_HEXADECIMAL_USER = re.compile(r":(?:\\?/){2}([0-9a-f]{32,64})(?::(?:x-oauth-basic)?)?@\Z")
# Go's MySQL driver takes `user:password@tcp(host)/database`.
_DSN_USER_INFO = re.compile(r"(?<![\w:/])\w+:(?!//)([^\s\"'`]+)\Z")
# With a slash, a password is ambiguous with a port or a tag and a path: `host:PORT/@scope`, `image:3.8/a@sha256`.
_PORT_AND_PATH = re.compile(
    r"(?:[0-9xX]+|[0-9]+\.[\w.-]*|\W*[A-Za-z_]*(?i:port)\W*|\$\w+)\\?/.*|[a-z_./-]*|.*/|.*://.*"
)
_SHARED_ACCESS_FIELD = re.compile(r"[?&;=\"]s[ve]=[0-9]{4}")
_SIGNATURE = re.compile(r"[A-Za-z0-9%+/]{40,}=*")
_QUERY_VALUE = re.compile(r"([^\s&;#\"'`<>\\)]{1,256})")
_TEMPLATE = re.compile(
    r"[$%:@#]\(?[A-Za-z_]+\)?[s%]?|.*(?:[{}<>\[\]\\]|\$\(|'\s*[+.,]).*|[\W_x]+|(?-i:[A-Z]+(?:_[A-Z]+)+)"
    r"|(?:my|your|the|some|db|user|test|proxy)?[_-]?(?:p|pw|pwd|pass|passwd|password|passphrase|secret|token|(?:api)?[_-]?key)"
    r"(?:[_-]?here)?|x-oauth-basic|redacted|hidden|port|bar|true|false",
    re.I,
)


def _find_private_keys(text: str, candidate_spans: list[Span]) -> Iterator[Replacement]:
    """Replace from the first line of a key to its last. Both are inside string literals if the key is in code."""
    end = 0
    for header_start, header_end in candidate_spans:
        if header_start < end:
            continue
        fields = _ARMOR_FIELDS.match(text, header_end)
        line = _KEY_LINE.match(text, fields.end() if fields else header_end)
        if not line or len(line[1]) < _MIN_KEY_LINE_LENGTH:
            continue
        (start, end), short_line_count = line.span(1), 0
        while short_line_count <= _MAX_SHORT_LINES and (next_line := _KEY_LINE.match(text, line.end())):
            if next_line[1] == "BEGIN":
                break
            if next_line[1] in ("END", "Private"):
                end = line.end()
                break
            line, short_line_count = next_line, short_line_count + 1
            if len(line[1]) >= _MIN_KEY_LINE_LENGTH:
                end, short_line_count = line.end(), 0
        yield Replacement(start, end, PRIVATE_KEY_PLACEHOLDER)


def _find_url_secrets(text: str, candidate_spans: list[Span]) -> Iterator[Replacement]:
    for start, end in candidate_spans:
        if token := _HEXADECIMAL_USER.match(text, start, end):
            yield Replacement(*token.span(1), tokens.PLACEHOLDER)
        elif text.endswith("sig=", start, end):
            # Other signatures than Azure's, such as those in links to Google Books, grant no access.
            is_shared_access = _SHARED_ACCESS_FIELD.search(text, max(0, start - 256), end + 256)
            if is_shared_access and (token := _SIGNATURE.match(text, end)):
                yield Replacement(*token.span(), tokens.PLACEHOLDER)
        elif (match := _match_password(text, start, end)) and not _TEMPLATE.fullmatch(match[1]):
            yield Replacement(*match.span(1), PASSWORD_PLACEHOLDER)


def _match_password(text: str, start: int, end: int) -> re.Match[str] | None:
    """Return a match whose first group is the password of the candidate `text[start:end]`."""
    if text[start] == "@":
        return _DSN_USER_INFO.search(text, max(0, start - 128), start)
    if text[start] == ":":
        match = _USER_INFO.match(text, start, end)
        return None if match and "/" in match[1] and _PORT_AND_PATH.fullmatch(match[1]) else match
    is_url = re.search(r"://\S*\Z|\?\S*\Z", get_prefix(text, start + 1, 257))
    return _QUERY_VALUE.match(text, end) if is_url else None


PRIVATE_KEYS = Detector(_KEY_HEADER, _find_private_keys)
URL_SECRETS = Detector(_URL_SECRET_CANDIDATE, _find_url_secrets)
