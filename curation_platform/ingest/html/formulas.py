"""Recognition of formulas in the markup of math renderers, and recovery of their LaTeX."""

import re
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus

from turbohtml import Element, parse

from curation_platform.ingest.html.elements import get_class, parse_names
from curation_platform.ingest.html.mathml import convert_mathml
from curation_platform.ingest.html.prerendered import rebuild_mathml

_MATHML_TAGS = parse_names("math m:math mml:math")
_FORMULA_SELECTOR = r'math, m\:math, mml\:math, img, script[type^="math/"], mjx-container, math-renderer, d-math'
# The classes of elements that wrap one formula, often in several representations.
_FORMULA_CLASS = re.compile(
    r"(?:^|\s)(katex(-display)?|MathJax\w*|mjx-chtml|mwe-math-element|math|arithmatex|ql-formula)(?!\S)"
)
_SOURCE_SELECTOR = r'math, m\:math, mml\:math, script[type^="math/"], img, [data-mathml], [data-latex]'
_IMAGE_CLASS = re.compile(r"(?<![a-z])(latex|tex|math|equation|formula(dsp|inl)?|eqn?)(?![a-z])", re.IGNORECASE)
_MAX_SOURCES = 4
_MAX_URL_LENGTH = 8192
_IMAGE_URL = re.compile(
    r"(?:codecogs\.com/[^?]*|(?:mime|math)tex\.cgi)\?(?P<query>.+)"
    r"|(?:latex\.php|render/math|/equation|/chart(?=\?[^?]*cht=tx))\?(?:[^?]*&)?(?:latex|math|tex|chl)=(?P<parameter>[^&]+)"
)
# Words with no operator, or a file name.
_IMAGE_DESCRIPTION = re.compile(r"(?=.*[A-Za-z]{4})[\w\s.,:'-]+(?<!_.)|.*\.(png|gif|jpg|svg)")
_TEX_CHARACTERS = frozenset("$\\{^")
_TEX_SYNTAX = re.compile(
    r"^\$.+\$$|^\\[(\[]|[\^_]\{|[A-Za-z\d)]\^[A-Za-z\d(]|\\[A-Za-z]+\{|\\(?:frac|sum|int|sqrt|alpha|pi|cdot|times)\b"
)
_DELIMITED = re.compile(r"\$\$(.+)\$\$|\\\[(.+)\\\]|\$([^$]+)\$|\\\(((?:(?!\\\)).)+)\\\)")
_STYLE_WRAPPER = re.compile(r"\{\\(?:display|text)style (.*)\}")
_IMAGE_OPTIONS = re.compile(r"^(\s*\\(inline|dpi\{\d+\}|bg[_{]\w+\}?|fn_\w+|large|LARGE|small|huge))+")
_DISPLAY_CLASS = re.compile(r"display|(?<!inline-)block|dsp", re.IGNORECASE)


class Formula(NamedTuple):
    latex: str
    is_display: bool

    def format(self) -> str:
        """Return the LaTeX between `$$` for a display formula, or else between `$`."""
        if not self.latex or self.latex.startswith((r"\begin{equation", r"\begin{align*", r"\begin{align}")):
            return self.latex
        return f"$${self.latex}$$" if self.is_display else f"${self.latex}$"


def find_formula_candidates(body: Element) -> set[Element]:
    """Return the elements of `body` that `parse_formula` might accept."""
    named = body.select('[class*="ath"], [class*="katex"], [class*="mjx"], .ql-formula')
    return {*body.select(_FORMULA_SELECTOR), *(item for item in named if _FORMULA_CLASS.search(get_class(item)))}


def parse_formula(element: Element) -> Formula | None:
    """Return the formula that `element` holds, or None if it must be rendered as ordinary markup.

    The result has empty LaTeX if `element` is a rendering of the MathJax script that follows it.
    """
    class_name = get_class(element)
    if class_name.startswith(("MathJax", "mjx-chtml")) and _precedes_math_script(element):
        return Formula("", False)
    if element.tag == "img":
        latex = _get_source_attribute(element) or _get_image_latex(element, in_wrapper=False)
        return _create_formula(latex, bool(_DISPLAY_CLASS.search(class_name))) if latex else None
    is_display = (
        bool(_DISPLAY_CLASS.search(class_name))
        or element.attr("display") in ("block", "true")
        or (element.tag == "div" and "math" in class_name.split())
    )
    if formula := _parse_source(element, is_display, in_wrapper=False):
        return formula
    sources = element.select(_SOURCE_SELECTOR)
    if "math" in class_name.split() and (len(sources) != 1 or _has_text_outside(element, sources[0])):
        sources = []  # Authors also put this class on prose and on formulas written in HTML.
    for source in sources[:_MAX_SOURCES]:
        if formula := _parse_source(source, is_display, in_wrapper=True):
            return formula
    if (mathml := rebuild_mathml(element)) is not None:
        return _create_formula(convert_mathml(mathml), is_display)
    if element.select_one("*") is None and not class_name.startswith("MathJax"):
        text = " ".join(element.text.split())
        if _DELIMITED.fullmatch(text) or ("$" not in text and r"\(" not in text and re.search(r"[\\^_]", text)):
            return _create_formula(element.text, is_display)
    return None


def _has_text_outside(element: Element, descendant: Element) -> bool:
    return len(element.text.strip()) > len(descendant.text.strip())


def _precedes_math_script(element: Element) -> bool:
    sibling = element.next_sibling
    for _ in range(4):  # A preview, the rendering and whitespace can come before the script.
        if sibling is None:
            break
        if isinstance(sibling, Element) and sibling.tag == "script":
            return (sibling.attr("type") or "").startswith("math/")
        is_rendering = isinstance(sibling, Element) and get_class(sibling).startswith(("MathJax", "mjx-"))
        if not is_rendering and sibling.text.strip():
            break
        sibling = sibling.next_sibling
    return False


def _parse_source(element: Element, is_display: bool, in_wrapper: bool) -> Formula | None:
    """Read a formula from `element` itself. `in_wrapper` says that an ancestor marks it as a formula."""
    if element.tag in _MATHML_TAGS:
        annotation = element.select_one('[encoding*="tex" i]:not([encoding^="text/" i])')
        latex = (annotation.text.strip() if annotation else "") or _get_alternative_latex(element)
        is_display = is_display or element.attr("display") == "block" or element.attr("mode") == "display"
        return _create_formula(latex or convert_mathml(element), is_display)
    if element.tag == "script":
        media_type = element.attr("type") or ""
        if media_type.startswith("math/mml"):
            return _parse_mathml_string(element.text, is_display)
        return _create_formula(element.text, is_display or "display" in media_type) if "math/" in media_type else None
    if source := _get_source_attribute(element):
        return _create_formula(source, is_display)
    if element.tag == "img":
        return _create_formula(source, is_display) if (source := _get_image_latex(element, in_wrapper)) else None
    return _parse_mathml_string(markup, is_display) if (markup := element.attr("data-mathml")) else None


def _get_source_attribute(element: Element) -> str | None:
    if get_class(element) == "ql-formula":
        return element.attr("data-value")
    return element.attr("data-latex") or element.attr("data-tex")


def _get_alternative_latex(math: Element) -> str:
    """Return the `alttext` of `math` if it is LaTeX. Some publishers put a spoken form or a placeholder there."""
    text = math.attr("alttext") or ""
    return text if re.search(r"[\\^_]", text) else ""


def _parse_mathml_string(markup: str, is_display: bool) -> Formula | None:
    math = parse(markup).select_one("math")
    return _parse_source(math, is_display, in_wrapper=True) if math else None


def _get_image_latex(image: Element, in_wrapper: bool) -> str:
    url, alternative = image.attr("data-src") or image.attr("src") or "", (image.attr("alt") or "").strip()
    if "?" in url and (match := _IMAGE_URL.search(url[:_MAX_URL_LENGTH])):
        source = unquote_plus(match["parameter"]) if match["parameter"] else unquote(match["query"])
        return _IMAGE_OPTIONS.sub("", source.replace("&space;", " ").replace("&plus;", "+"))
    if alternative and (in_wrapper or _IMAGE_CLASS.search(get_class(image))):
        return "" if _IMAGE_DESCRIPTION.fullmatch(alternative) else alternative
    return alternative if not _TEX_CHARACTERS.isdisjoint(alternative) and _TEX_SYNTAX.search(alternative) else ""


def _create_formula(source: str, is_display: bool) -> Formula:
    """Normalize the LaTeX in `source` to one line with no comments, delimiters or style wrapper."""
    source = re.sub(r"^\s*%?\s*<!\[CDATA\[|%?\s*\]\]>\s*$", "", source) if "CDATA" in source else source
    latex = " ".join(re.sub(r"(?<!\\)%.*\n", "", source).split() if "\n" in source else source.split())
    if match := _DELIMITED.fullmatch(latex):
        latex, is_display = match[match.lastindex or 0], is_display or match.lastindex in (1, 2)
    if match := _STYLE_WRAPPER.fullmatch(latex):
        latex = match[1]
    latex = latex.strip()
    # A final control space lost its space above, and its backslash would escape the closing delimiter.
    has_control_space = (len(latex) - len(latex.rstrip("\\"))) % 2
    return Formula(latex[:-1].rstrip() if has_control_space else latex, is_display)
