"""Plain-text notation for superscripts, subscripts, overlines and stacked fractions."""

import re

from turbohtml import Element, Text

from curation_platform.ingest.html.elements import contains_block, get_child_elements, get_class, get_next_character

# Longer text in <sup> or <sub> is small print.
_MAX_SCRIPT_LENGTH = 40
_MAX_SOURCE_LENGTH = 1000  # Before whitespace is collapsed.
_SCRIPT_STYLE = re.compile(r"vertical-align\s*:\s*(sup|sub)")
_SCRIPT_CLASS = re.compile(r"\b(sup|sub)(?:erscript|script|(?<=sup)\b)")
_ORDINAL_SUFFIX = re.compile(r"st|nd|rd|th|ST|ND|RD|TH|e|er|re|ère|[eè]me|de|ste|o|a|º|ª")
_ORDINAL_BASE = re.compile(r"(\d|\b[IVX]{2,}|\b[nN])\.?\Z")
_NON_EXPONENT = re.compile(r"[®™©℠°*†‡§¶]+|TM|SM|\((R|TM)\)|\[.*\]|me|lle|gr|[$€£¥]")
_CITATION_NUMBERS = re.compile(r"\d+(\s*[-–,]\s*\d+)*")
_OVERLINE_STYLE = re.compile(r"text-decoration(-line)?\s*:\s*overline\s*(;|$)")
_DENOMINATOR_CLASS = re.compile(r"(?<!\S)den(om(inator)?)?(?!\S)")
_LATIN_OR_GREEK_LETTER = re.compile(r"[A-Za-zΑ-ω]")

# The operators other than `^` and `_`.
NUMERATOR, DENOMINATOR, OVERLINE = "numerator", "denominator", "overline"


def find_scripts(body: Element) -> dict[Element, str]:
    """Map each element of `body` whose position or overline has a meaning to its operator, such as `^` or `_`."""
    scripts = {}
    for element in body.select('sup, sub, [style*="vertical-align"], .superscript, .subscript, .sup'):
        name = element.tag
        if name not in ("sup", "sub"):
            match = _SCRIPT_STYLE.search(element.attr("style") or "") or _SCRIPT_CLASS.search(get_class(element))
            name = match[1] if match else ""
        if name and len(element.text) < _MAX_SOURCE_LENGTH and not contains_block(element):
            scripts[element] = "^" if name == "sup" else "_"
    for link in body.select('a[href^="#"]:is([class*="footnote"], [role="doc-noteref"]):not(sup *, :has(sup))'):
        if link.text.isdigit():
            scripts[link] = "^"
    for element in body.select('[style*="overline"]'):
        if _OVERLINE_STYLE.search(element.attr("style") or "") and len(element.text) <= _MAX_SCRIPT_LENGTH:
            scripts.setdefault(element, OVERLINE)
    for element in body.select(".frac, .fraction, .num, .numerator"):
        scripts |= dict(zip(_get_fraction_parts(element), (NUMERATOR, DENOMINATOR), strict=False))
    return scripts


def _get_fraction_parts(element: Element) -> list[Element]:
    """Return the numerator and the denominator if `element` is, or starts, a fraction whose bar is drawn by CSS."""
    if element.matches(".frac, .fraction"):
        if any(isinstance(child, Text) and child.data.strip() for child in element):
            return []
        parts = [child for child in get_child_elements(element) if child.text.strip()]
    else:
        sibling = element.next_sibling
        while sibling is not None and not sibling.text.strip():
            sibling = sibling.next_sibling
        if not (isinstance(sibling, Element) and _DENOMINATOR_CLASS.search(get_class(sibling))):
            return []
        parts = [element, sibling]
    texts = [part.text.strip() for part in parts]
    if len(parts) != 2 or not all(0 < len(text) < _MAX_SOURCE_LENGTH for text in texts):
        return []
    return [] if texts[0][-1] in "/⁄" or texts[1][0] in "/⁄" else parts


def format_script(element: Element, operator: str, text: str, preceding_text: str) -> str:
    """Format `text`, the content of `element`. `operator` is its value in the result of `find_scripts`."""
    if operator == NUMERATOR:  # The space separates the integer of a mixed number.
        return " " * preceding_text[-1:].isalnum() + _group_terms(text.strip())
    if operator == DENOMINATOR:
        return "/" + _group_terms(text.strip()) + " " * get_next_character(element).isalnum()
    if operator == OVERLINE:
        return _group_terms(text) if preceding_text.endswith("√") else re.sub(r"(\S)", "\\1\u0305", text)
    script = _format_stripped_script(element, operator, text.strip(), preceding_text)
    return " " * (text.startswith(" ") and not script.startswith(operator)) + script + " " * text.endswith(" ")


def _group_terms(text: str) -> str:
    """Put `text` in parentheses unless it is one number or one word."""
    return text if re.fullmatch(r"[-−]?[\d.,]*|[^\W\d_]+|\([^()]*\)", text) else f"({text})"


def _format_stripped_script(element: Element, operator: str, text: str, preceding_text: str) -> str:
    if not text or len(text) > _MAX_SCRIPT_LENGTH:
        return text
    if operator == "_":
        is_denominator = preceding_text.endswith(("/", "⁄"))
        is_small_print = " " in text and not preceding_text[-1:].strip()
        return text if is_denominator or is_small_print else _attach_script(element, "_", text)
    is_plain_text = element.select_one("i, var, em") is None
    if _NON_EXPONENT.fullmatch(text):
        return text
    is_after_number = preceding_text.rstrip()[-1:].isdigit()
    if text in ("o", "O", "0") and is_after_number and re.match(r" ?[CF]\b", _get_next_text(element)):
        return "°"
    if is_plain_text and _is_ordinal_suffix(element, text, preceding_text):
        return text
    if is_plain_text and text == "o" and is_after_number:
        return "°"
    if _is_numerator(element):
        return f" {text}" if preceding_text[-1:].isdigit() else text
    if re.fullmatch(r"\.?\d\d", text) and (price := re.search(r"[$€£][\d,]+(\.?)\Z", preceding_text)):
        return text if price[1] else f".{text.lstrip('.')}"
    if _is_footnote_mark(element, text, preceding_text):
        return f"[{text}]"
    return text if " " in text and not preceding_text[-1:].strip() else _attach_script(element, "^", text)


def _attach_script(element: Element, operator: str, text: str) -> str:
    """Put `text` in braces unless it is one character that the next one cannot continue, as in `H_2O`."""
    next_character = get_next_character(element)
    is_continued = next_character.isdigit() or (text.isalpha() and _LATIN_OR_GREEK_LETTER.match(next_character))
    return operator + (f"{{{text}}}" if len(text) > 1 or is_continued else text)


def _get_next_text(element: Element) -> str:
    return element.next_sibling.text[:20].replace("\xa0", " ") if element.next_sibling is not None else ""


def _is_ordinal_suffix(element: Element, text: str, preceding_text: str) -> bool:
    if not _ORDINAL_SUFFIX.fullmatch(text):
        return False
    if len(text) > 1 or text in "ºª":
        return True
    if not preceding_text[-1:].isdigit():
        return _ORDINAL_BASE.search(preceding_text) is not None
    # One letter after a digit is an ordinal suffix in the Romance languages, and an exponent in the others.
    if (ancestor := element.closest("[lang]")) is not None:
        return (ancestor.attr("lang") or "").lower().startswith(("ca", "es", "fr", "gl", "it", "pt"))
    return re.match(r"\s+[^\W\d_]{2}", _get_next_text(element)) is not None


def _is_numerator(element: Element) -> bool:
    slash = element.next_sibling
    if slash is None or not isinstance(denominator := slash.next_sibling, Element):
        return False
    return denominator.tag == "sub" and slash.text.strip() in ("/", "⁄")


def _is_footnote_mark(element: Element, text: str, preceding_text: str) -> bool:
    parent = element.parent
    is_only_link_content = isinstance(parent, Element) and parent.tag == "a" and len(parent) == 1
    if element.tag == "a" or is_only_link_content or element.select_one('a[href*="#"]'):
        return True
    if not _CITATION_NUMBERS.fullmatch(text):
        return False
    if preceding_text.endswith((*'.,;:!?”"%。，、',)):
        return True
    # A word can be squared or cubed, as in metres², but takes no other power.
    return text not in ("2", "3") and re.search(r"[^\W\d_]{5}\Z", preceding_text) is not None
