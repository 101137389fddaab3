"""Conversion of presentation MathML to LaTeX."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import batched

from turbohtml import Element

from curation_platform.ingest.html.elements import get_child_elements, parse_names

# Deeper subtrees are reduced to their text, which bounds the recursion.
_MAX_DEPTH = 100
_FUNCTION_NAMES = parse_names(
    "arccos arcsin arctan arg cos cosh cot coth csc deg det dim exp gcd hom inf ker lg lim liminf limsup ln log max "
    "min Pr sec sin sinh sup tan tanh"
)
_FONTS = {
    "bold": r"\mathbf",
    "bold-italic": r"\boldsymbol",
    "double-struck": r"\mathbb",
    "fraktur": r"\mathfrak",
    "monospace": r"\mathtt",
    "sans-serif": r"\mathsf",
    "script": r"\mathcal",
}
_OVER_ACCENTS = {
    character: command
    for characters, command in {
        "^ˆ\u0302": r"\hat",
        "~˜∼\u0303": r"\tilde",
        "¯‾―–_ˉ\u0304\u0305": r"\overline",
        "→\u20d7": r"\vec",
        ".˙\u0307": r"\dot",
        "¨\u0308": r"\ddot",
        "ˇ": r"\check",
        "˘": r"\breve",
        "⏞︷": r"\overbrace",
    }.items()
    for character in characters
}
_UNDER_ACCENTS = dict.fromkeys("_¯‾―–\u0332", r"\underline") | dict.fromkeys("⏟︸", r"\underbrace")
_OPERATOR_WITH_LIMITS = re.compile(
    r"\\(sum|prod|coprod|o?i+nt|big[a-z]+|lim[a-z]*|max|min|sup|inf|(over|under)brace.*)"
)
_TRAILING_COMMAND = re.compile(r"\\[A-Za-z]+\Z")
_SINGLE_ATOM = re.compile(r"[0-9.]+|\\?.|\\[A-Za-z]+(\{[^{}]*\})?|[(\[].*[)\]]")


@cache
def _get_symbol_table() -> dict[int, str]:
    """Map code points to math-mode LaTeX. pylatexenc has text-mode commands for the characters added here."""
    from pylatexenc.latexencode import get_builtin_uni2latex_dict

    table = {
        code_point: match[1]
        for code_point, latex in get_builtin_uni2latex_dict().items()
        if (match := re.fullmatch(r"\\ensuremath\{(.+)\}", latex))
    }
    commands = "times div cdot neg to leftarrow uparrow downarrow ldots mu backslash sim circ prime"
    table |= {ord(key): f"\\{name}" for key, name in zip("×÷·¬→←↑↓…µ\\~◦′", commands.split(), strict=True)}
    table |= {ord(character): f"\\{character}" for character in "{}%#&$_"}
    table |= dict.fromkeys((0x200B, *range(0x2061, 0x2065)), "")  # Invisible operators.
    # Math mode sets letters in italics by default.
    italics = (*range(0x1D434, 0x1D468), *range(0x1D6E2, 0x1D71C), 0x210E)
    table |= {code: table.get(ord(letter := _remove_font(chr(code))), letter) for code in italics}
    return table | {ord("°"): r"{}^\circ", ord("″"): r"\prime\prime", ord("^"): r"\wedge", 0xA0: "~"}


def _remove_font(character: str) -> str:
    decomposition = unicodedata.decomposition(character)
    return chr(int(decomposition.split()[-1], 16)) if decomposition else character


def convert_mathml(element: Element, depth: int = 0) -> str:
    """Return the LaTeX of the MathML `element`, without delimiters."""
    tag = element.tag.rpartition(":")[2]
    if tag in ("annotation", "annotation-xml", "mphantom", "none", "mprescripts"):
        return ""
    children = get_child_elements(element)
    if tag in ("mtext", "ms"):
        return _convert_text(element.text)
    if tag == "mspace":
        return "" if (element.attr("width") or "0").startswith("-") else r"\,"
    if tag in ("mi", "mn", "mo") or not children or depth > _MAX_DEPTH:
        return _convert_token(element, tag)
    arguments = [convert_mathml(child, depth + 1) for child in children]
    match tag, arguments:
        case "mfrac", [numerator, denominator]:
            if re.fullmatch(r"0+(\.0*)?[a-z]*", element.attr("linethickness") or ""):
                return rf"{{{numerator} \atop {denominator}}}"
            return rf"\frac{{{numerator}}}{{{denominator}}}"
        case "msqrt", _:
            return rf"\sqrt{{{_concatenate(arguments)}}}"
        case "mroot", [radicand, index]:
            return rf"\sqrt[{index}]{{{radicand}}}"
        case "msub", [base, subscript]:
            return _attach_scripts(base, subscript, "")
        case "msup", [base, superscript]:
            return _attach_scripts(base, "", superscript)
        case "msubsup", [base, subscript, superscript]:
            return _attach_scripts(base, subscript, superscript)
        case "munder", [base, under]:
            accent = _UNDER_ACCENTS.get(children[1].text.strip())
            return f"{accent}{{{base}}}" if accent else _attach_limits(base, under, "")
        case "mover", [base, over]:
            accent = _OVER_ACCENTS.get(children[1].text.strip())
            return f"{accent}{{{base}}}" if accent else _attach_limits(base, "", over)
        case "munderover", [base, under, over]:
            return _attach_limits(base, under, over)
        case "mmultiscripts", [base, *scripts]:
            split = next((index for index, child in enumerate(children[1:]) if "mprescripts" in child.tag), None)
            if split is None:
                return _attach_script_pairs(base, scripts)
            return _attach_script_pairs("", scripts[split + 1 :]) + _attach_script_pairs(base, scripts[:split])
        case "mfenced", _:
            return _convert_fenced(element, arguments)
        case "mtable", _:
            return r"\begin{matrix} " + r" \\ ".join(arguments) + r" \end{matrix}"
        case "mtr", _:
            return " & ".join(arguments)
        case "mlabeledtr", [label, *cells]:
            return " & ".join([*cells, label])
        case "menclose", _:
            notation = element.attr("notation") or ""
            command = "cancel" if "strike" in notation else "sqrt" if "radical" in notation else "boxed"
            return rf"\{command}{{{_concatenate(arguments)}}}"
        case (("semantics" | "maction"), [presentation, *_]):
            return presentation
        case "apply", [operator, *operands]:  # Content MathML, in prefix notation.
            return f"{operator}({', '.join(operands)})"
    return _concatenate(arguments)


def _convert_characters(text: str) -> str:
    table = _get_symbol_table()
    return _concatenate(table.get(ord(character), character) for character in text)


def _convert_text(text: str) -> str:
    escaped = re.sub(r"[{}%#&$_]", r"\\\g<0>", re.sub(r"\s+", " ", text))
    return rf"\text{{{escaped}}}" if escaped.strip() else escaped and r"\,"


def _convert_token(element: Element, tag: str) -> str:
    text = element.text.strip()
    if not text and not tag.startswith("m"):  # An operator of content MathML, such as <plus/>.
        text = tag
    if text in _FUNCTION_NAMES:
        return f"\\{text}"
    is_word = len(text) > 1 and text.isascii() and text.isalpha() and tag != "math"
    font = _FONTS.get(element.attr("mathvariant") or "", r"\mathrm" if is_word else "")
    return f"{font}{{{_convert_characters(text)}}}" if font else _convert_characters(text)


def _convert_fenced(element: Element, arguments: list[str]) -> str:
    separators = "".join((element.attr("separators", ",") or "").split())
    parts = [_convert_characters(element.attr("open", "(") or "")]
    for index, argument in enumerate(arguments):
        if index and separators:
            parts.append(_convert_characters(separators[min(index, len(separators)) - 1]))
        parts.append(argument)
    return _concatenate([*parts, _convert_characters(element.attr("close", ")") or "")])


def _concatenate(parts: Iterable[str]) -> str:
    """Join `parts`, with a space where a letter would otherwise extend a command name."""
    output = [""]
    for part in filter(None, parts):
        needs_space = part[0].isalpha() and _TRAILING_COMMAND.search(output[-1][-40:])
        output.append(f" {part}" if needs_space else part)
    return "".join(output)


def _attach_scripts(base: str, subscript: str, superscript: str) -> str:
    output = base if _SINGLE_ATOM.fullmatch(base) or _OPERATOR_WITH_LIMITS.fullmatch(base) else f"{{{base}}}"
    for operator, script in (("_", subscript), ("^", superscript)):
        if script:
            output += operator + (script if len(script) == 1 else f"{{{script}}}")
    return output


def _attach_script_pairs(base: str, scripts: list[str]) -> str:
    """Attach the alternating subscripts and superscripts of <mmultiscripts> to `base`."""
    pairs = [(*pair, "")[:2] for pair in batched(scripts, 2, strict=False)] or [("", "")]
    return "".join(_attach_scripts("" if index else base, *pair) for index, pair in enumerate(pairs))


def _attach_limits(base: str, under: str, over: str) -> str:
    if _OPERATOR_WITH_LIMITS.fullmatch(base):
        return _attach_scripts(base, under, over)
    base = rf"\underset{{{under}}}{{{base}}}" if under else base
    return rf"\overset{{{over}}}{{{base}}}" if over else base
