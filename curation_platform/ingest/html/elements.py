"""Sets of HTML tags, and access to an element's attributes and children."""

import re

from turbohtml import Element, Node, Text


def parse_names(names: str) -> frozenset[str]:
    """Split the space-separated `names` into a set."""
    return frozenset(names.split())


HEADING_TAGS = parse_names("h1 h2 h3 h4 h5 h6")
BLOCK_TAGS = HEADING_TAGS | parse_names(
    "address article aside blockquote body caption center dd details dialog dir div dl dt fieldset figcaption figure "
    "footer form header hgroup hr legend li listing main menu nav ol p plaintext pre search section summary table "
    "tbody td tfoot th thead tr ul xmp"
)
# Metadata, embedded content, form controls and ruby annotations.
NON_TEXT_TAGS = parse_names(
    "audio canvas datalist embed head iframe img input link map meta meter noembed noframes object progress rp rt rtc "
    "script select source style svg template textarea title video"
)


def get_class(element: Element) -> str:
    """Return the class attribute of `element`, or an empty string."""
    return element.attr("class") or ""


def get_child_elements(element: Element) -> list[Element]:
    """Return the children of `element` that are elements."""
    return [child for child in element if isinstance(child, Element)]


def get_integer_attribute(element: Element, name: str, default: int) -> int:
    """Parse the leading integer of attribute `name`, as browsers do."""
    match = re.match(r"\s*([-+]?[0-9]{1,9})", element.attr(name) or "")
    return int(match[1]) if match else default


def get_next_character(element: Element) -> str:
    """Return the character on the baseline directly after the inline `element`, or an empty string."""
    node: Node = element
    while node.next_sibling is None and isinstance(node.parent, Element) and node.parent.tag not in BLOCK_TAGS:
        node = node.parent
    sibling = node.next_sibling
    if isinstance(sibling, Element):
        return "" if sibling.tag in BLOCK_TAGS or sibling.tag in ("sup", "sub") else sibling.text[:1]
    return sibling.data[:1] if isinstance(sibling, Text) else ""


def contains_block(element: Element) -> bool:
    """Check whether `element` has a block-level descendant."""
    return element.select_one("p, div, ul, ol, table, pre, section, article, h1, h2, h3, h4, h5, h6") is not None
