"""Payment card numbers: an issuer's prefix and length, and a valid Luhn checksum."""

import re
from collections.abc import Iterator

from curation_platform.clean.masking.detector import Detector, Replacement, Span, get_prefix

_CANDIDATE = r"[2-6][0-9]{3}(?:[ \u00a0-]?[0-9]){9,}"
_NUMBER = re.compile(
    r"(?<![A-Za-z0-9])(?<![0-9][.,-])(?:[0-9]{13,19}"
    r"|[0-9]{4}(?P<separator>[ \u00a0-])(?:[0-9]{6}(?P=separator)[0-9]{4,5}"
    r"|(?:[0-9]{4}(?P=separator)){2}[0-9]{4}(?P<extension>(?P=separator)[0-9]{3})?))(?![A-Za-z0-9_]|[.-][0-9])"
)
_ISSUER_RANGE = re.compile(
    r"4(?:\d{12}|\d{15}|\d{18})"  # Visa
    r"|(?:5[1-5]|2[2-7])\d{14}"  # Mastercard, Mir
    r"|3[47]\d{13}"  # American Express
    r"|3(?:0[0-5]|[689]\d)\d{11}"  # Diners Club
    r"|35[2-8]\d{13}"  # JCB
    r"|(?:50|5[6-8]|6\d)\d{14}(?:\d{3})?"  # Maestro, Discover, UnionPay, RuPay
)
_CARD_CUE = re.compile(
    r"(?<![a-z])(?:(?:credit|debit)?cards?|cc|ccn|pan|visa|mastercard|amex|american express|discover|diners|jcb|maestro"
    r"|unionpay|pay(?:ment)?|paid|charged?|billing"
    r"|(?:kredit)?karten?(?:nummer)?|tarjeta|carte|cartão)(?:n(?:o|um|umber))?(?![a-z])|карт[аыу]|卡|カード",
    re.I,
)
_EXPIRY = re.compile(r"\W{1,3}(?:exp|cv[vc]|valid|(?:0[1-9]|1[0-2])[/|](?:20)?[0-9]{2}\b)", re.I)
_NUMBER_BEFORE = re.compile(r"\b(?=[A-F]*[0-9])[0-9A-F]{4,}\s{1,2}\Z")
_NUMBER_AFTER = re.compile(r"\s{1,2}(?=[A-F]*[0-9])[0-9A-F]{4,}\b")


def _find_cards(text: str, candidate_spans: list[Span]) -> Iterator[Replacement]:
    for start, end in candidate_spans:
        for match in _NUMBER.finditer(text, start, end + 2):
            number = match[0]
            # Three digits after four groups belong to a 19-digit number, or are a security code.
            if match["extension"] and not _is_card_number(number):
                number = number[:-4]
            span = match.start(), match.start() + len(number)
            if _is_card_number(number) and _is_card_context(text, *span):
                # One nonzero digit never passes the Luhn check, and an integer literal stays valid.
                yield Replacement(*span, number[0] + re.sub("[0-9]", "0", number[1:]))


def _is_card_number(number: str) -> bool:
    digits = re.sub("[^0-9]", "", number)
    addends = (int(digit) * (1 + index % 2) for index, digit in enumerate(reversed(digits)))
    return bool(_ISSUER_RANGE.fullmatch(digits)) and sum(addend // 10 + addend % 10 for addend in addends) % 10 == 0


def _is_card_context(text: str, start: int, end: int) -> bool:
    """One number in ten passes the Luhn check, so it needs a cue, or a card's grouping outside a table of figures."""
    prefix = get_prefix(text, start)
    groups = [int(group) for group in re.findall("[0-9]+", text[start:end])]
    if len(groups) > 1 and all(group % 10 == 0 for group in groups):
        return False
    if _CARD_CUE.search(prefix) or _EXPIRY.match(text, end):
        return True
    is_series = 0 < max(groups) - min(groups) < 200
    return len(groups) > 1 and not (is_series or _NUMBER_BEFORE.search(prefix) or _NUMBER_AFTER.match(text, end))


CARDS = Detector(_CANDIDATE, _find_cards)
