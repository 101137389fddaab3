"""Phone numbers, validated against libphonenumber's numbering plans."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from curation_platform.clean.masking.detector import Detector, Replacement, Span, get_prefix

if TYPE_CHECKING:
    from phonenumbers import PhoneNumber

_NATIONAL_PLACEHOLDER, _COUNTRY_PLACEHOLDER = "202-555-0100", "+1-"
_SPACES, _DASHES = " \u00a0\u2009\u202f", "\u2010\u2011\u2012\u2013\uff0d-"
_CANDIDATE = rf"[0-9](?:[{_SPACES}./()（）{_DASHES}]{{0,4}}[0-9]){{6,}}"
_FULL_WIDTH_TO_ASCII = str.maketrans("０１２３４５６７８９＋", "0123456789+")
_MIN_DIGITS, _MAX_DIGITS = 7, 15

_DIGITS = re.compile(r"[0-9]+")
_GROUP_END = re.compile(rf"[.)]?[{_SPACES}]|/")
_OPENING = re.compile(r"(?:\(?\+[ (]?|[(（])\Z")
_NORTH_AMERICAN = re.compile(
    rf"""(?<![0-9])(?<![0-9][./{_DASHES}]) (?:1[{_SPACES}.{_DASHES}]?)?
    (?: (?P<area_code>\([2-9][0-9]{{2}}\)) [{_SPACES}{_DASHES}]? [0-9]{{3}} (?P<separator>[{_SPACES}.{_DASHES}])?
      | [2-9][0-9]{{2}}
        (?: [{_SPACES}/{_DASHES}][0-9]{{3}}[{_DASHES}] | \.[0-9]{{3}}\. | (?P<spaced>[ ][0-9]{{3}}[ ]) ) )
    [0-9]{{4}} (?![0-9]|[.{_DASHES}][0-9])""",
    re.VERBOSE,
)
_NOT_A_PHONE = re.compile(
    rf"""(?:19|20)[0-9]{{2}} [ ]?[ ./{_DASHES}][ ]? (?:19|20)[0-9]{{2}}\b  # Two years.
    | 1[0-8][0-9]{{2}} [ ]?[{_DASHES}][ ]? (?:1[0-9]|20)[0-9]{{2}}\Z  # A range of earlier years.
    | (?:19|20)[0-9]{{2}} [./{_DASHES}] [01]?[0-9] [./{_DASHES}] [0-3]?[0-9]\b  # A date, year first.
    | [0-3]?[0-9] [./{_DASHES}] [0-3]?[0-9] [./{_DASHES}] (?:19|20)[0-9]{{2}}\b  # A date, year last.
    | [0-9]{{1,2}}\.[0-9]{{2}} [ ]?[{_DASHES}]  # A range of times.
    | (?:0|[1-9][0-9]*)\.[0-9]{{5,}} | [0-9]{{5,}}\.[0-9]{{1,3}}\Z  # A decimal.
    | [0-9]{{1,3}}(?:\.[0-9]{{1,3}}){{2,3}}\Z  # A version or an IP address.
    | [0-9]{{1,3}}(?:[{_SPACES}][0-9]{{3}})*(?:[{_SPACES}]000){{2}}\Z  # A round amount.
    | [0-9]{{1,2}}\.[0-9]{{1,2}}\.[0-9]{{1,2}} [ ]?[{_DASHES}]  # A range of versions.
    | [0\W]+\Z""",
    re.VERBOSE,
)
_FILLER = (
    r"(?:[\W_]{0,4}(?:numbers?|no|nr|num|is|at|on|us|me|him|her|them|free|toll"
    r"|unter|sie|uns|an|al|au|le|nous|para|по|нам))"
)
# After a label, any number is masked. After another cue, the number must be valid in some region.
_PHONE_CUE = re.compile(
    rf"""(?: (?P<label>
        (?<![a-z])(?:t[eé]l(?:[eé](?:phone|fono?|fax|fonnummer))?|(?:cell|home|work|mobile)?phone
                   |fax|whatsapp|wa\.me|hotline|helpline|tlf|тел(?:ефон)?) {_FILLER}{{0,3}}
      | (?:电话|電話|手机|手機|传真|傳真|热线|熱線|전화)(?:号码|番号|번호)?[是为は]? ) [\W_]{{0,5}}
    | (?<![a-z])(?:call(?:ing)?|dial|contact|mobile?|cell|handy|m[oó]vil|ph|(?:text|ring|my|reach(?:ed)?){_FILLER}
                   |appele[rz]|joignable|ll[aá]m(?:[ae]|ar|[ae]nos)|ligue(?=[ ][(0]|[ ]para)
                   |celular|chiama|rufen|звоните)
      {_FILLER}{{0,3}} (?:[.:]{{0,2}}\s{{1,3}}|:|["']?[ ]?[:=][ ]?["']) )\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_NEARBY_CUE = re.compile(r"\b(?:call|(?:tele)?phone|tel|fax|contact|reach|text|dial|mobile|cell)\w{0,3}\b", re.I)
_IDENTIFIER_CUE = re.compile(
    r"(?<![a-z])(?:isbn|issn|doi|case|docket|patent|part|order|serial|model|item|sku|id|ref|invoice|account|tracking"
    r"|section|§+)(?:[\W_]{1,3}(?:no|number))?[\s.:#=\"']{0,4}\Z",
    re.I,
)
_LIST_SEPARATOR = re.compile(r" {0,2}(?:[,;/、，]|or|and|oder|ou|o) {0,2}| {1,2}")
_UNIT = re.compile(r"[A-Za-z_%]|,[0-9]{3}\b|:[0-9]")
_EXTENSION = re.compile(r"(?:x|ext)\.? ?[0-9]|[A-Z][a-z]")
# A number without a country code or a label is tried in the plans of these regions.
_REGIONS = ("US", "GB", "AU", "IN", "CN", "JP", "KR", "FR", "DE", "ES", "IT", "BR", "RU")
# The national formats of these regions are distinctive enough to need no cue.
_DISTINCTIVE_REGIONS = ("GB", "AU", "JP", "KR")
# So are these layouts of other regions. The name of a group is the region.
_DISTINCTIVE_LAYOUT = re.compile(
    r"(?P<CN>1[3-9][0-9]-[0-9]{4}-[0-9]{4})|(?P<BR>\([1-9]{2}\) ?9[0-9]{4}-[0-9]{4})"
    r"|(?P<RU>8 ?\([0-9]{3}\) ?[0-9]{3}-[0-9]{2}-[0-9]{2})"
)
_NAME_PREFIX = re.compile(r"\b[A-Z][a-z]+, \Z")


def _find_phones(text: str, candidate_spans: list[Span]) -> Iterator[Replacement]:
    previous_end = -1
    for start, run_end in candidate_spans:
        if opening := _OPENING.search(text, max(0, start - 3), start):
            is_closed = "+" in opening[0] or re.search("[)）]", text[start : min(run_end, start + 8)])
            start = opening.start() if is_closed else start
        if text.startswith("(+", start) and ")" not in text[start : start + 8]:
            start += 1
        is_listed = previous_end >= 0 and bool(_LIST_SEPARATOR.fullmatch(text, previous_end, start))
        while start < run_end and (end := _match_leading_number(text, start, run_end, is_listed)):
            yield _create_replacement(text, start, end)
            separator = _LIST_SEPARATOR.match(text, end, run_end)
            start, previous_end, is_listed = separator.end() if separator else end, end, True
        for match in _NORTH_AMERICAN.finditer(text, start, run_end):
            if _is_north_american_number(match):
                yield _create_replacement(text, *match.span())
                previous_end = match.end()


def _find_full_width_phones(text: str, candidate_spans: list[Span]) -> Iterator[Replacement]:
    return _find_phones(text.translate(_FULL_WIDTH_TO_ASCII), candidate_spans)


def _is_north_american_number(match: re.Match[str]) -> bool:
    """Parentheses with a separator suffice. Hyphens need a cue or a valid number. Spaces need both; a name is a cue."""
    if not _is_standalone(match.string, *match.span()):
        return False
    has_cue = bool(_NEARBY_CUE.search(get_prefix(match.string, match.start())))
    if match["spaced"]:
        has_name = _NAME_PREFIX.search(get_prefix(match.string, match.start())) and match.end() == match.endpos
        return bool(has_cue or has_name) and _is_valid(match[0], "US")
    if match["separator"] or has_cue:
        return True
    prefix = get_prefix(match.string, match.start(), 3)
    is_operand = prefix in (" = ", " * ") or bool(match["area_code"] and re.search(r"[A-Za-z_]\Z", prefix))
    # Chinese service numbers have the same grouping.
    return not is_operand and _is_valid(match[0], "CN" if match[0].startswith("400") else "US")


def _match_leading_number(text: str, start: int, run_end: int, is_listed: bool) -> int | None:
    """Return the end offset of the phone number that starts the digit run `text[start:run_end]`, if there is one."""
    run = text[start : min(run_end, start + 40)]
    if _NOT_A_PHONE.match(run):
        return None
    layout = _DISTINCTIVE_LAYOUT.fullmatch(run)
    if layout and _is_standalone(text, start, run_end) and _is_valid(run, layout.lastgroup):
        return run_end
    cue = _PHONE_CUE.search(get_prefix(text, start, 28))
    is_international = "+" in run[:2]
    if not (cue or is_listed or is_international or run.startswith(("0", "(0"))):
        return None
    # The run can continue with another number, so each group of digits is a possible end.
    numbers: list[str] = []
    digit_count = 0
    for group in _DIGITS.finditer(run):
        digit_count += len(group[0])
        is_end = start + group.end() == run_end or _GROUP_END.match(run, group.end())
        if _MIN_DIGITS <= digit_count <= _MAX_DIGITS and is_end:
            numbers.insert(0, run[: group.end()])
            if run.startswith((" /", "/"), group.end()):
                break
    numbers = [number for number in numbers if _is_standalone(text, start, start + len(number), bool(cue))]
    if is_international:
        is_signed_number = re.fullmatch(r"\+ ?[0-9]+\.[0-9]+.*|\+ [0-9]+", run) or get_prefix(text, start, 1) == ")"
        valid = (number for number in numbers if (cue or not is_signed_number) and _is_valid(number, None))
    elif (cue and not cue.lastgroup) or is_listed:
        valid = (number for number in numbers if _is_national_number(number))
    elif cue:
        valid = (number for number in numbers if len(numbers) > 1 and _is_valid(number, "US"))
    else:
        valid = (number for number in numbers[:1] if number == run and _has_standard_format(number))
    number = next(valid, numbers[0] if numbers and cue and (cue.lastgroup or is_international) else None)
    return start + len(number) if number else None


def _is_standalone(text: str, start: int, end: int, has_cue: bool = False) -> bool:
    """Whether `text[start:end]` is neither part of a longer token nor labeled as another kind of identifier."""
    if _UNIT.match(text, end) and not _EXTENSION.match(text, end):
        return False
    prefix = get_prefix(text, start, 24)
    if has_cue or prefix.endswith(("\\n", "\\t")):
        return True
    is_joined = text[start] != "(" and re.search(r"(?:[A-Za-z0-9_$€£]|[A-Z0-9]-|[a-z0-9]/)\Z", prefix[-2:])
    return not is_joined and not _IDENTIFIER_CUE.search(prefix)


def _is_national_number(number: str) -> bool:
    """An unformatted number must have 10 digits or more, because most shorter ones are valid in some region."""
    is_formatted = not number.isdigit()
    is_long = sum(map(str.isdigit, number)) >= (9 if is_formatted else 10)
    is_local = re.fullmatch(r"(?:\(?[0-9]{3}\)?[ .-]?)?[0-9]{3}-[0-9]{4}", number) and not number.endswith("00")
    return bool(is_local) or (is_long and any(_is_valid(number, region) for region in _REGIONS))


def _has_standard_format(number: str) -> bool:
    """Whether `number` is grouped as its region writes it, nationally or after the international prefix 00."""
    groups = _DIGITS.findall(number.removeprefix("00"))
    is_international = number.startswith("00")
    min_group_count, max_digit_count = (3, 13) if is_international else (2, 11)
    if len(groups) < min_group_count or not 10 <= sum(map(len, groups)) <= max_digit_count or "." in number:
        return False
    from phonenumbers import PhoneNumberFormat, format_number

    style = PhoneNumberFormat.INTERNATIONAL if is_international else PhoneNumberFormat.NATIONAL
    parsed = filter(None, (_parse_number(number, region) for region in _DISTINCTIVE_REGIONS))
    return any(groups == _DIGITS.findall(format_number(item, style)) for item in parsed)


def _is_valid(number: str, region: str | None) -> bool:
    return _parse_number(number, region) is not None


def _parse_number(number: str, region: str | None) -> PhoneNumber | None:
    """Parse `number` as dialed in `region`. Return None if no numbering plan has it."""
    import phonenumbers

    try:
        parsed = phonenumbers.parse(re.sub(r"[^0-9+]", "", number), region)
    except phonenumbers.NumberParseException:
        return None
    return parsed if phonenumbers.is_valid_number(parsed) else None


def _create_replacement(text: str, start: int, end: int) -> Replacement:
    """A number without separators gets a placeholder without them, so that an integer literal stays one."""
    number = text[start:end]
    placeholder = _COUNTRY_PLACEHOLDER * ("+" in number) + _NATIONAL_PLACEHOLDER
    return Replacement(start, end, placeholder.replace("-", "") if number.lstrip("+").isdigit() else placeholder)


PHONES = Detector(_CANDIDATE, _find_phones)
# One pattern for both kinds of digit has too many prefixes for Polars' literal prefilter, and is five times slower.
FULL_WIDTH_PHONES = Detector(_CANDIDATE.replace("[0-9]", "[０-９]"), _find_full_width_phones)
