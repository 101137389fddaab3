"""The main text and the links of an HTML page."""

import re
from collections.abc import Iterable

from turbohtml import Document, TokenType, parse, tokenize
from w3lib.encoding import html_to_unicode

from curation_platform.ingest.html.blocks import join_blocks
from curation_platform.ingest.html.elements import parse_names
from curation_platform.ingest.html.main_content import select_main_content
from curation_platform.ingest.html.rendering import render_page
from curation_platform.ingest.records import Reject
from curation_platform.text.hosts import host_of

# An element takes up to 800 bytes of memory, however short its markup is.
_MAX_START_TAGS = 1_000_000
_TOO_MANY_TAGS = Reject("too_large", f"the page has more than {_MAX_START_TAGS:,} start tags")
_MAX_DEPTH = 1000
_TOO_DEEP = Reject("too_deep", f"the page nests more than {_MAX_DEPTH} elements")
# The parser flattens a tree beyond 512 levels, as browsers do. There, the code of a script becomes ordinary text.
_AT_PARSER_DEPTH_LIMIT = "/*" * 500
_SCRIPT_OR_STYLE = re.compile(r"<(script|style)[\s>].*?(?:</\1\s*>|\Z)", re.IGNORECASE | re.DOTALL)
# Void elements, and elements whose end tag is optional.
_SELF_CLOSING_TAGS = parse_names(
    "a area base br col dd dt embed hr img input li link meta option p param rp rt source tbody td th tr track wbr"
)
_XHTML_START = re.compile(r"<\?xml\s|<html\s[^<>]*xmlns=")
_XHTML_START_LENGTH = 1024
# Comments and scripts are matched so that the tags inside them are skipped.
_EMPTY_ELEMENT_TAG = re.compile(
    r"""<(?P<name>[a-z][\w:-]*+)(?:\s[^<>]*["'\s]|\s)?/>|<!--.*?(?:-->|\Z)|<script[\s>].*?(?:</script|\Z)""", re.DOTALL
)

HostLinks = frozenset[tuple[str, str]]


def decode_page(body: bytes, content_type: str | None, url: str | None = None) -> str:
    """Decode `body` as a browser does. `content_type` is the value of the HTTP header.

    The top-level domain of `url` guides the detection of an undeclared encoding.
    """
    return html_to_unicode(content_type, body, url=url)[1]


def extract_page(body: bytes, content_type: str | None, url: str | None) -> tuple[str, HostLinks] | Reject:
    """Return the main text of the HTML in `body`, and its links to other hosts."""
    markup = decode_page(body, content_type, url)
    if markup.count("<") - markup.count("</") > _MAX_START_TAGS:
        return _TOO_MANY_TAGS
    if _is_xhtml(markup, content_type):
        markup = _EMPTY_ELEMENT_TAG.sub(_add_end_tag, markup)
    document = _parse_document(markup)
    if document.xpath_one(_AT_PARSER_DEPTH_LIMIT):
        if _is_too_deep(markup):
            return _TOO_DEEP
        document = _parse_document(_SCRIPT_OR_STYLE.sub("", markup))
    if (root := document.select_one("body, frameset")) is None:
        return "", frozenset()
    links = get_host_links(url, (anchor.attr("href") or "" for anchor in root.select('a[href*="//"]')))
    return join_blocks(select_main_content(*render_page(root))), links


def _is_xhtml(markup: str, content_type: str | None) -> bool:
    if content_type:
        return "xhtml" in content_type.lower()
    return _XHTML_START.search(markup, 0, _XHTML_START_LENGTH) is not None


def _add_end_tag(match: re.Match[str]) -> str:
    """Close an XML empty-element tag such as `<script/>`, which an HTML parser reads as a start tag."""
    name = match["name"]
    return match[0] if name is None or name in _SELF_CLOSING_TAGS else f"{match[0][:-2]}></{name}>"


def _parse_document(markup: str) -> Document:
    return parse(markup, positions=False, allow_declarative_shadow_roots=False)


def _is_too_deep(markup: str) -> bool:
    """Check whether the tags of `markup` nest more than `_MAX_DEPTH` elements."""
    depth = 0
    for token in tokenize(markup):
        if token.type in (TokenType.START_TAG, TokenType.END_TAG) and token.tag not in _SELF_CLOSING_TAGS:
            depth = depth + 1 if token.type is TokenType.START_TAG else max(depth - 1, 0)
            if depth > _MAX_DEPTH:
                return True
    return False


def get_host_links(url: str | None, targets: Iterable[str]) -> HostLinks:
    """Return a (source host, target host) pair for each other host that the page at `url` links to in `targets`."""
    if (source_host := host_of(url)) is None:
        return frozenset()
    hosts = {host_of(f"http:{target}" if target.startswith("//") else target) for target in targets}
    return frozenset((source_host, host) for host in hosts if host and host != source_host)
