"""Reconstruction of MathML from the visual output of MathJax 3 and KaTeX, for pages that include no source."""

import re

from turbohtml import Element, Text

from curation_platform.ingest.html.elements import get_child_elements, get_class, parse_names

_MAX_DEPTH = 100
_TOKEN_TAGS = parse_names("mi mn mo mtext ms")
_LAYOUT_TAGS = parse_names(
    "math mrow texatom mstyle mpadded mphantom menclose mfrac msqrt mroot msub msup msubsup munder mover munderover "
    "mtable mtr mtd"
)
_VERTICAL_OFFSET = re.compile(r"translate\([^,)]*,\s*(-?\d+)")
_GLYPH_CLASS = re.compile(r"\bmjx-c([0-9A-F]{2,5})\b")
_CODE_POINT = re.compile(r"[0-9A-F]{2,5}")


def rebuild_mathml(element: Element) -> Element | None:
    """Return the MathML of `element`, or None if it is not the output of MathJax 3 or KaTeX.

    The result is empty if KaTeX stacks anything but fractions and scripts, since the text alone would be wrong.
    """
    if element.tag == "mjx-container":
        return _create_element("math", _rebuild_mathjax_children(element, 0))
    if "katex" not in get_class(element) or (output := element.select_one(".katex-html")) is None:
        return None
    is_supported = len(output.select(".vlist-t, .rlap, svg")) == len(output.select(".frac-line, .msupsub"))
    return _create_element("math", _rebuild_katex_children(output, 0) if is_supported else [])


def _create_element(tag: str, children: list[Element] | list[Text]) -> Element:
    element = Element(tag)
    element.extend(children)
    return element


def _rebuild_mathjax_children(parent: Element, depth: int) -> list[Element]:
    """Return the MathML of the nearest descendants of `parent` that stand for MathML elements."""
    results: list[Element] = []
    for child in get_child_elements(parent) if depth < _MAX_DEPTH else ():
        tag = (child.attr("data-mml-node") or child.tag.removeprefix("mjx-")).lower()
        if tag in _TOKEN_TAGS:
            results.append(_create_element(tag, [Text(_read_glyphs(child))]))
        elif tag in _LAYOUT_TAGS:
            arguments = _order_arguments(child, tag, _rebuild_mathjax_children(child, depth + 1))
            results.append(_create_element(tag, arguments))
            if tag == "mfrac" and not child.select_one(":scope > rect, :scope > * > * > * > mjx-line"):
                results[-1].attrs["linethickness"] = "0"
        else:
            results += _rebuild_mathjax_children(child, depth + 1)
    return results


def _order_arguments(element: Element, tag: str, arguments: list[Element]) -> list[Element]:
    """Put `arguments`, which are in the order in which MathJax draws `element`, in the order of MathML."""
    is_svg = element.tag == "g"
    match tag, arguments:
        case (("msqrt" | "mroot"), _):
            arguments = [argument for argument in arguments if argument.text != "√"]
            return arguments[::-1] if tag == "mroot" and not is_svg else arguments
        case (("msubsup" | "munderover"), [base, first, second]):
            offsets = [_VERTICAL_OFFSET.search(child.attr("transform") or "") for child in get_child_elements(element)]
            heights = [int(offset[1]) if offset else 0 for offset in offsets[-2:]]
            return arguments if is_svg and heights == sorted(heights) else [base, second, first]
        case "munderover", [over, base_and_under]:
            return [*get_child_elements(base_and_under), over]
        case "mover", [over, base] if element.select_one(":scope > mjx-over"):
            return [base, over]
    return arguments


def _read_glyphs(token: Element) -> str:
    """Return the characters of `token`, which MathJax draws from code points in attributes."""
    glyphs = token.select('[data-c], [class*="mjx-c"]')
    codes = (glyph.attr("data-c") or "".join(_GLYPH_CLASS.findall(get_class(glyph))[:1]) for glyph in glyphs)
    text = "".join(chr(int(code, 16)) for code in codes if _CODE_POINT.fullmatch(code))
    return "".join(filter(str.isprintable, text)) or token.text


def _rebuild_katex_children(parent: Element, depth: int) -> list[Element]:
    results: list[Element] = []
    for child in get_child_elements(parent) if depth < _MAX_DEPTH else ():
        classes = get_class(child).split()
        if not child.select_one("span"):
            if text := child.text.strip("\u200b "):
                tag = "mtext" if "text" in get_class(parent).split() else "mi" if "mop" in classes else "mrow"
                results.append(_create_element(tag, [Text(text)]))
        elif "mfrac" in classes:
            results.append(_create_element("mfrac", _rebuild_katex_layers(child, depth)[::-1]))
        elif "msupsub" in classes:
            layers = _rebuild_katex_layers(child, depth)
            # A second row, `vlist-t2`, holds the depth below the baseline, which only a subscript has.
            tag = "msubsup" if len(layers) == 2 else "msub" if child.select_one(":scope > .vlist-t2") else "msup"
            results.append(_create_element(tag, [results.pop() if results else Element("mrow"), *layers]))
        else:
            results += _rebuild_katex_children(child, depth + 1)
    return results


def _rebuild_katex_layers(element: Element, depth: int) -> list[Element]:
    """Return the MathML of each non-empty layer of the stack in `element`, from bottom to top."""
    stack = element.select_one(".vlist")
    layers = (_rebuild_katex_children(layer, depth + 1) for layer in (get_child_elements(stack) if stack else ()))
    return [_create_element("mrow", children) for children in layers if children]
