"""API tokens: Kingfisher's rules for each provider, and two rules for the tokens that match no provider's format."""

import html
import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from curation_platform.clean.masking.detector import Detector, Replacement, Span, get_prefix

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

PLACEHOLDER = "REDACTED_TOKEN"
_CANDIDATE = r"[A-Za-z0-9_+/=-]{20,}"
_CONTEXT_LENGTH = 256
_MAX_SCAN_LENGTH = 1 << 14

_VALUE = re.compile(r"[A-Za-z0-9_+/~-](?:[A-Za-z0-9_+/~-]|[.:](?=[\w-])){15,}=*")
_VALUE_START = re.compile(r"[^=]+")
_PREFIXED_TOKEN = re.compile(
    r"(?:(?<![A-Za-z0-9_+-])|(?<=\\[nt]))(?:A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9+/])|AIza[\w-]{35}(?![\w+/-])"
    r"|(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|hf_|npm_|pypi-|whsec_|sb_secret_)"
    r"(?P<body>[\w-]{20,})|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}"
    # The tokens of Telegram and OpenWeather, as their URLs have them.
    r"|(?<=[0-9]{8}:)AA[\w-]{32,33}(?![\w-])|(?<=[?&;](?i:appid)=)[0-9a-f]{32}(?![\w-])"
    # A Base64-encoded PEM header of a private key, as in a kubeconfig file.
    r"|LS0tLS1CRUdJTi[A-Za-z0-9]{0,16}(?:BQUklWQVRF|UFJJVkFURS|BSSVZBVEUg)[A-Za-z0-9+/]{64,}=*)",
    re.A,
)
_SECRET_NAME = (
    r"(?:(?:api|access|secret|private|account|auth|subscription|app|master|signing)[ _.-]?key|secret|passw(?:or)?d"
    r"|(?:api|access|auth|refresh|session|bearer|bot|private|secret|security|(?-i:(?<![A-Za-z])[A-Z]+(?=_TOKEN)))"
    r"[ _.-]?token|(?:(?<![\w-])(?<!page\s)(?<!next\s)|(?<=--)|(?<=\bset)|(?<=\bwith))token)"
)
_QUOTE = r"\\?[\"'`]"
_CREDENTIAL_PREFIX = re.compile(
    rf"""(?: {_SECRET_NAME} (?:
            (?:{_QUOTE})?\]? (?:[ ]*(?:=>|:=|[:=])|[ ]is:?) [ ]* (?:{_QUOTE})?  # An assignment or a mapping.
          | (?::[ ]?[\w&\[\]|?. ]{{3,16}}|[ ]string) [ ]?=[ ]? {_QUOTE}  # A declaration with a type.
          | {_QUOTE} (?:,[ ]?|[ ]value=) {_QUOTE}  # The next argument or attribute.
        )
      | <(?:[\w:.-]*|\w+[ ]name="[\w.-]*) {_SECRET_NAME} "?>  # An XML element.
      | \b(?:set|with)\w* {_SECRET_NAME} \({_QUOTE}  # A setter.
      | --[\w-]* {_SECRET_NAME} [ ] (?:{_QUOTE})?  # A command-line option.
      | \bbearer[ ] | authorization\W{{1,5}}(?:basic|token)[ ] )\Z""",
    re.IGNORECASE | re.VERBOSE,
)
# Symbols split such a value into parts that are too short for `_CANDIDATE`.
_SYMBOLIC_CANDIDATE = (
    r"(?:SECRET|[sS]ecret|PASSWORD|[pP]assword)(?:_?(?:KEY|[kK]ey))?"
    r"[\"']?\]?(?:: str)? ?[=:] ?[\"'][!#-&(-~]{20,128}[\"']"
)
_SYMBOL = re.compile(r"[!@#$%^&*()]")
# A template, a regular expression, a URL or a password hash.
_NON_LITERAL = re.compile(r"[{}<>\[\]\\]|://|\A(?:\$(?:2[aby]|argon2\w*|[156])\$|pbkdf2|scrypt)")
_DIGIT_GROUP = re.compile(r"[0-9]+")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|\A[A-Z0-9]{4,}")
_CAMEL_CASE_WORD = re.compile(r"(?:[A-Z]|(?<![A-Za-z0-9])[a-z])[a-z]{2,}")
_PRONOUNCEABLE = re.compile(r"(?!.*(?:[^aeiouy]{5}|q[^u]))(?=.*[aeiouy])", re.I)
_SEGMENT = re.compile(r"[A-Za-z0-9]{8,}")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_DIGEST = re.compile(r"[0-9a-f-]+")
_CREDENTIAL_WORD = re.compile(r"key|token|secret|api|auth|pass|bearer", re.I)
_EXAMPLE = re.compile(r"(?i:example|x{6})|0{12}|REDACTED|(?:Key|Token|Secret)\Z")
# Punctuation after a token. A period inside one stays.
_TERMINATOR = re.compile(rb"[,.?!&<)\]}*|](?<=[\w=-]{12}.)(?<!\.(?=[\w-]))|\0")
# These rules match whole blocks or URLs. The detectors in `credentials` replace only the secret part.
_IGNORED_RULE = re.compile(r"private-key|credential-uri|mongodb-connection-string|gcp-service-account|client-id")


def _find_tokens(text: str, candidate_spans: list[Span]) -> Iterator[Replacement]:
    random_spans = [(start, end) for start, end in candidate_spans if _can_be_token(text[start:end])]
    position = 0
    for start, end in random_spans:
        # A value can continue past the candidate, with `.` or `:`, and a candidate can be `name=value`.
        for segment in _VALUE_START.finditer(text, start, end):
            if segment.start() >= position and (value := _VALUE.match(text, segment.start())):
                position = value.end()
                yield from _match_generic_rules(text, *value.span())
    yield from _match_provider_rules(text, [span for span in random_spans if not _is_unlabeled_digest(text, *span)])


def _is_unlabeled_digest(text: str, start: int, end: int) -> bool:
    """Hashes and UUIDs, such as document ids, are frequent, and are tokens only after a word that says so."""
    return bool(_DIGEST.fullmatch(text, start, end)) and not _CREDENTIAL_WORD.search(get_prefix(text, start, 64))


def _match_generic_rules(text: str, start: int, end: int) -> Iterator[Replacement]:
    for match in _PREFIXED_TOKEN.finditer(text, start, end):
        if not _EXAMPLE.search(match[0][:48]) and (not (body := match["body"]) or _is_random(body) or body.isalnum()):
            yield Replacement(*match.span(), PLACEHOLDER)
    if _has_credential_name(text, start) and _is_secret_literal(text, start, end):
        yield Replacement(start, end, PLACEHOLDER)


def _has_credential_name(text: str, start: int) -> bool:
    prefix = get_prefix(text, start, 64)
    return bool(_CREDENTIAL_WORD.search(prefix) and _CREDENTIAL_PREFIX.search(html.unescape(prefix)))


def _find_symbolic_secrets(text: str, candidate_spans: list[Span]) -> Iterator[Replacement]:
    """Find quoted secrets that contain symbols, such as Django's `SECRET_KEY`."""
    for start, end in candidate_spans:
        value = re.split("[\"']", text[start:end])[-2]
        if _SYMBOL.search(value) and not _NON_LITERAL.search(value) and _is_secret(re.sub(r"[\W_]", "", value)):
            yield Replacement(end - 1 - len(value), end - 1, PLACEHOLDER)


def _match_provider_rules(text: str, spans: list[Span]) -> Iterator[Replacement]:
    """Scan the context of `spans`, in windows of bounded length."""
    windows: list[list[Span]] = []
    for start, end in spans:
        if windows and start - windows[-1][-1][1] < _CONTEXT_LENGTH and end - windows[-1][0][0] < _MAX_SCAN_LENGTH:
            windows[-1].append((start, end))
        else:
            windows.append([(start, min(end, start + _MAX_SCAN_LENGTH))])
    for window in windows:
        offset = max(0, window[0][0] - _CONTEXT_LENGTH)
        source = text[offset : window[-1][1] + _CONTEXT_LENGTH]
        # One byte per character keeps the offsets. The rules expect a quote or a space after a token, as in code.
        data = _TERMINATOR.sub(b" ", source.encode("ascii", "replace"))
        for finding in _load_scanner().scan(data):
            if finding.visible and not _IGNORED_RULE.search(finding.rule_id):
                location = finding.location
                for value in _VALUE.finditer(source, location["start_offset"], location["end_offset"]):
                    if _is_secret(value[0]) and not _is_identifier(source, *value.span()):
                        yield Replacement(offset + value.start(), offset + value.end(), PLACEHOLDER)


@cache
def _load_scanner() -> Scanner:
    """`Scanner` works offline. Kingfisher caches the compiled rules in the user's cache directory."""
    from kingfisher_sdk import Scanner

    return Scanner(base64=False)


def _can_be_token(candidate: str) -> bool:
    return _is_random(candidate) or bool(_PREFIXED_TOKEN.search(candidate))


def _is_secret_literal(text: str, start: int, end: int) -> bool:
    return _is_secret(text[start:end]) and text[end : end + 1] != "(" and not _is_identifier(text, start, end)


def _is_identifier(text: str, start: int, end: int) -> bool:
    """Whether `text[start:end]` is unquoted and mostly camel-case words, as `sha256ToBase64UrlV2` is."""
    value = text[start:end]
    if get_prefix(text, start, 1) in ("'", '"', "`") or not all(map(str.isidentifier, value.split("."))):
        return False
    words = list(filter(_PRONOUNCEABLE.match, _CAMEL_CASE_WORD.findall(value)))
    return len(words) >= 3 and sum(map(len, words)) >= 0.75 * sum(map(str.isalpha, value))


def _is_secret(value: str) -> bool:
    return _is_random(value) and not _EXAMPLE.search(value)


def _is_random(value: str) -> bool:
    """Whether `value` has a segment that is not words: its digits alternate with letters, or its case alternates."""
    for segment in _SEGMENT.findall(value):
        if len(_DIGIT_GROUP.findall(segment)) >= 3:
            return True
        if len(segment) >= 16 and not segment.isdigit() and len(_WORD.sub("", segment)) > 0.4 * len(segment):
            return True
    return bool(_UUID.search(value))


TOKENS = Detector(_CANDIDATE, _find_tokens)
SYMBOLIC_SECRETS = Detector(_SYMBOLIC_CANDIDATE, _find_symbolic_secrets)
