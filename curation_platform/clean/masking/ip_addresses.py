"""Public IPv4 and IPv6 addresses."""

import ipaddress
import re
from collections.abc import Iterator
from functools import partial

from curation_platform.clean.masking.detector import Detector, Replacement, Span, get_prefix

IPV4_PLACEHOLDER, IPV6_PLACEHOLDER = "192.0.2.1", "2001:db8::1"
_CANDIDATE = r"[0-9]+(?:\.[0-9]+){3,}|[23][0-9a-fA-F]{3}:[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{0,4}){1,7}"
# An OID's second arc is below 40, as are the major and minor numbers of most versions.
_MIN_LARGE_OCTET = 40

_VERSION_WORD = (
    r"versi[oó]n(?:s|es)?|ver|v|releases?|build|rev|revision|firmware|section|chapter|clause|ec|oid|rfc ?[0-9]+"
)
_VERSION_PREFIX = re.compile(
    rf"(?:(?:version|identifier|(?<![\w-])(?:{_VERSION_WORD}))\.?(?: (?:is|to|of))?|版本号?|§|[=~<>]="
    r"|(?<!\S)\(?(?-i:[A-Z][a-z]+\w*)/)[\s:：=`'\"(>_]*\Z",
    re.I,
)
_ADDRESS_PREFIX = re.compile(r"(?:(?<![a-z])(?:ip|ipv4|addr|address|host)[\W_]{0,5}|://)\Z", re.I)
_CUE = re.compile(
    r"(?<![a-z])(?:(?P<address>ips?|ipv4|dns|addr|address(?:es)?|hosts?|ping|nameservers?|ssh|proxy|gateway|resolvers?"
    r"|connect(?:ed|ing|ions?| to)|server at|banned|blocked"
    r"|(?:log(?:ged)? ?in|requests?|posted|traffic|attacks?|spam) from|forwarded[-_]for"
    r"|(?:posted|edit(?:ed|s)?|comments?|added) by)"
    r"|(?P<version>versions?|releases?|drivers?|firmware|up(?:grad|dat)(?:e[ds]?|ing)|builds?|oids?|enzymes?))(?![a-z])"
    r"|(?P<chinese_address>地址)",
    re.I,
)
_ADDRESS_SUFFIX = re.compile(r":[0-9]{2,5}\b|,? port\b| - \S+ \[| \(talk\b")
_AMOUNT = re.compile(r"[$€£] ?[0-9]{1,3}(?:\.[0-9]{3})+,[0-9]{2}\b")
_PREFIX_LENGTH = re.compile(r"/([0-9]{1,3})\b")
_SHORT_OID = re.compile(r"2\.5\.(?:4|29)\.|2\.23\.1[34]|1\.3\.(?:6|101|132)\.")
_DOTTED_NUMBER = re.compile(r"[0-9]*(?:\.[0-9]+)+")


def _find_ip_addresses(text: str, candidate_spans: list[Span], strict: bool) -> Iterator[Replacement]:
    for start, end in candidate_spans:
        candidate = text[start:end]
        if ":" in candidate:
            address = candidate if candidate.endswith("::") else candidate.rstrip(":")
            end, placeholder = start + len(address), IPV6_PLACEHOLDER
            is_address = _is_public(address) and (strict or _is_delimited(text, start, end))
        else:
            parts = candidate.split(".", 5)
            address, placeholder = ".".join(parts[:4]), IPV4_PLACEHOLDER
            # tcpdump appends the port as a fifth number.
            is_whole = len(parts) == 4 or (len(parts) == 5 and len(parts[0]) > 1)
            is_address = is_whole and _is_public(address) and (strict or _is_ipv4_context(text, start, end, parts))
            end = start + len(address)
        if is_address and (strict or not _is_network(text, address, end)):
            yield Replacement(start, end, placeholder)


def _is_public(address: str) -> bool:
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return False
    return parsed.is_global and not parsed.is_multicast


def _is_network(text: str, address: str, end: int) -> bool:
    """A CIDR block, whose host bits are zero, identifies no host."""
    if not (match := _PREFIX_LENGTH.match(text, end)):
        return False
    try:
        return ipaddress.ip_network(f"{address}/{match[1]}").num_addresses > 1
    except ValueError:
        return False


def _is_delimited(text: str, start: int, end: int) -> bool:
    before = "" if get_prefix(text, start, 2) in ("\\n", "\\t") else get_prefix(text, start, 1)
    return not any(character.isascii() and character.isalnum() for character in before + text[end : end + 1])


def _is_ipv4_context(text: str, start: int, end: int, parts: list[str]) -> bool:
    """The adjacent word decides, then the nearest cue if the numbers could be a version."""
    prefix = get_prefix(text, start, 64)
    if not _is_delimited(text, start, end) or _SHORT_OID.match(text, start) or _is_svg_path(prefix):
        return False
    if _ADDRESS_PREFIX.search(prefix):
        return True
    if _VERSION_PREFIX.search(prefix) or _AMOUNT.search(text, max(0, start - 2), end + 4):
        return False
    major, minor, patch, build = map(int, parts[:4])
    cues = [match.lastgroup for match in _CUE.finditer(prefix)]
    if cues and cues[-1] == "version" and prefix.endswith((" from ", " to ")) and minor < _MIN_LARGE_OCTET:
        return False
    if len(parts) == 4 and _ADDRESS_SUFFIX.match(text, end):
        return True
    if not (patch or build):
        return False
    if max(major, minor) >= _MIN_LARGE_OCTET and minor and patch and max(minor, patch, build) >= _MIN_LARGE_OCTET // 2:
        return True
    return len(parts) == 4 and bool(cues) and cues[-1] != "version"


def _is_svg_path(prefix: str) -> bool:
    """An SVG path omits the space before a fraction, so that `1.5 .25 .75` is written `1.5.25.75`."""
    numbers = re.split(r"[A-Za-z]{3}|[^\w .,-]", prefix)[-1]
    decimal_count = sum(number.count(".") != 3 for number in _DOTTED_NUMBER.findall(numbers))
    return decimal_count >= 3 or bool(re.match(r"[Mm][0-9 .-]", numbers) and decimal_count)


IP_ADDRESSES = Detector(_CANDIDATE, partial(_find_ip_addresses, strict=False))
STRICT_IP_ADDRESSES = Detector(_CANDIDATE, partial(_find_ip_addresses, strict=True))
