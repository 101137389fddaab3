"""Formulas come out once, as LaTeX."""

import pytest
from web_pages import render_fragment

LATEX = r"\frac{a}{2}"
PRESENTATION = "<mfrac><mi>a</mi><mn>2</mn></mfrac>"
ANNOTATED = (
    f'<math><semantics>{PRESENTATION}<annotation encoding="application/x-tex">{LATEX}</annotation></semantics></math>'
)
KATEX_OUTPUT = (
    '<span class="katex-html" aria-hidden="true"><span class="mfrac"><span class="vlist-t"><span class="vlist">'
    '<span><span>2</span></span><span><span class="frac-line"></span></span><span><span>a</span></span>'
    "</span></span></span></span>"
)
KATEX = f'<span class="katex"><span class="katex-mathml">{ANNOTATED}</span>{KATEX_OUTPUT}</span>'
MATHJAX_OUTPUT = (
    '<mjx-math><mjx-mfrac><mjx-frac><mjx-num><mjx-mi><mjx-c class="mjx-c1D44E TEX-I"></mjx-c></mjx-mi></mjx-num>'
    '<mjx-dbox><mjx-dtable><mjx-line></mjx-line><mjx-den><mjx-mn><mjx-c class="mjx-c32"></mjx-c></mjx-mn></mjx-den>'
    "</mjx-dtable></mjx-dbox></mjx-frac></mjx-mfrac></mjx-math>"
)
INLINE_FORMULAS = {
    "mathml": f"<math>{PRESENTATION}</math>",
    "prefixed-mathml": "<m:math><m:mfrac><m:mi>a</m:mi><m:mn>2</m:mn></m:mfrac></m:math>",
    "annotation": ANNOTATED,
    "alttext": f'<math alttext="{LATEX}"><mi>z</mi></math>',
    "spoken-alttext": f'<math alttext="a over two">{PRESENTATION}</math>',
    "katex": KATEX,
    "katex-in-wrapper": f'<span class="math math-inline">{KATEX}</span>',
    "katex-without-source": f'<span class="katex">{KATEX_OUTPUT}</span>',
    "mathjax-2": f'<script type="math/tex">{LATEX}</script>',
    "mathjax-2-rendered": '<span class="MathJax_Preview">a/2</span><span class="MathJax"><nobr>a2</nobr>'
    f'<math>{PRESENTATION}</math></span><script type="math/tex">{LATEX}</script>',
    "mathjax-2-without-script": f'<span class="MathJax" data-mathml="<math>{PRESENTATION}</math>">a2</span>',
    "mathjax-2-mathml": f'<script type="math/mml"><math>{PRESENTATION}</math></script>',
    "mathjax-3": f'<mjx-container class="MathJax">{MATHJAX_OUTPUT}<mjx-assistive-mml><math>{PRESENTATION}</math>'
    "</mjx-assistive-mml></mjx-container>",
    "mathjax-3-without-source": f"<mjx-container>{MATHJAX_OUTPUT}</mjx-container>",
    "mathjax-3-svg": '<mjx-container><svg><g data-mml-node="mfrac"><g data-mml-node="mi"><use data-c="1D44E"/></g>'
    '<g data-mml-node="mn"><use data-c="32"/></g><rect/></g></svg></mjx-container>',
    "wikipedia": '<span class="mwe-math-element"><span style="display: none;">'
    f'<math alttext="{{\\displaystyle {LATEX}}}">{PRESENTATION}</math></span><img alt="{LATEX}" src="a.svg"></span>',
    "hidden-mathml-and-image": f'<span hidden>{ANNOTATED}</span><img alt="{LATEX}" src="a.svg">',
    "image-alt": f'<img alt="${LATEX}$" src="a.png">',
    "quill": f'<span class="ql-formula" data-value="{LATEX}"></span>',
    "codecogs": r'<img src="https://latex.codecogs.com/svg.image?\inline&space;\dpi{110}\frac%7Ba%7D%7B2%7D">',
    "wordpress": '<img src="https://blog.example/latex.php?latex=%5Cfrac%7Ba%7D%7B2%7D&amp;bg=fff">',
    "sphinx": rf'<span class="math notranslate">\({LATEX}\)</span>',
    "pandoc": f'<span class="math inline">{LATEX}</span>',
}
DISPLAY_FORMULAS = {
    "mathml": f'<math display="block">{PRESENTATION}</math>',
    "katex": f'<span class="katex-display">{KATEX}</span>',
    "mathjax-2": f'<script type="math/tex; mode=display">% <![CDATA[\n{LATEX} % half\n %]]></script>',
    "mathjax-3": f'<mjx-container display="true">{MATHJAX_OUTPUT}</mjx-container>',
    "sphinx": rf'<span class="math">\[{LATEX}\]</span>',
}


@pytest.mark.parametrize("name", INLINE_FORMULAS)
def test_an_inline_formula_comes_out_once(name):
    assert render_fragment(f"<p>Take {INLINE_FORMULAS[name]}, then stop.</p>") == f"Take ${LATEX}$, then stop."


@pytest.mark.parametrize("name", DISPLAY_FORMULAS)
def test_a_display_formula_has_its_own_line(name):
    assert render_fragment(f"<p>Take {DISPLAY_FORMULAS[name]} and stop.</p>") == f"Take\n$${LATEX}$$\nand stop."


def test_an_image_whose_alt_text_has_an_exponent_is_a_formula():
    assert render_fragment('<p>Take <img alt="y^3-2" src="a.png">.</p>') == "Take $y^3-2$."


def test_equal_formulas_in_a_row_are_both_kept():
    assert render_fragment(f"<p>{ANNOTATED}{ANNOTATED}</p>") == f"${LATEX}$ ${LATEX}$"


def test_prose_with_the_class_math_is_kept():
    assert render_fragment(f'<div class="math">Take {KATEX} of it.</div>') == f"Take ${LATEX}$ of it."


@pytest.mark.parametrize(
    "attributes", ['alt="A cat"', 'class="equation" alt="Equation 3"', 'class="tex" alt="a_1.png"']
)
def test_the_description_of_an_image_is_no_formula(attributes):
    assert render_fragment(f'<p>See <img {attributes} src="a.png"> here.</p>') == "See here."


def test_katex_output_that_cannot_be_recovered_is_omitted():
    not_equal = '<span class="katex-html"><span>a</span><span class="rlap"><span></span></span><span>=</span></span>'
    assert render_fragment(f'<p>See <span class="katex">{not_equal}</span> here.</p>') == "See here."


@pytest.mark.parametrize(
    ("mathml", "expected"),
    [
        ("<msup><mi>x</mi><mn>10</mn></msup><mo>−</mo><msub><mi>y</mi><mi>i</mi></msub>", "x^{10}-y_i"),
        ("<msubsup><mo>∫</mo><mn>0</mn><mi>∞</mi></msubsup>", r"\int_0^{\infty}"),
        ("<msup><mrow><mi>a</mi><mo>+</mo><mi>b</mi></mrow><mn>2</mn></msup>", "{a+b}^2"),
        ("<msup><msup><mi>a</mi><mi>b</mi></msup><mi>c</mi></msup>", "{a^b}^c"),
        ("<mi>α</mi><mi>x</mi><mo>≤</mo><mn>2</mn><mo>×</mo><mi>π</mi>", r"\alpha x\leq2\times\pi"),
        ("<mi>sin</mi><mo>&#x2061;</mo><mi>x</mi><mi>rank</mi>", r"\sin x\mathrm{rank}"),
        ("<msqrt><mi>x</mi><mi>y</mi></msqrt><mroot><mi>x</mi><mn>3</mn></mroot>", r"\sqrt{xy}\sqrt[3]{x}"),
        ("<munderover><mo>∑</mo><mi>i</mi><mi>n</mi></munderover>", r"\sum_i^n"),
        ("<mover><mi>v</mi><mo>→</mo></mover><mover><mo>=</mo><mo>?</mo></mover>", r"\vec{v}\overset{?}{=}"),
        ("<mfenced open='{' close='}'><mi>a</mi><mi>b</mi></mfenced>", r"\{a,b\}"),
        ("<mfrac linethickness='0'><mi>n</mi><mi>k</mi></mfrac>", r"{n \atop k}"),
        ("<mi mathvariant='bold'>v</mi><mo>∈</mo><mi>ℝ</mi>", r"\mathbf{v}\in\mathbb{R}"),
        ("<mn>5</mn><mtext>% of x_1</mtext>", r"5\text{\% of x\_1}"),
        ("<mmultiscripts><mi>C</mi><mprescripts/><mn>6</mn><mn>14</mn></mmultiscripts>", "{}_6^{14}C"),
        (
            "<mtable><mtr><mtd><mn>1</mn></mtd><mtd><mn>2</mn></mtd></mtr><mtr><mtd><mn>3</mn></mtd></mtr></mtable>",
            r"\begin{matrix} 1 & 2 \\ 3 \end{matrix}",
        ),
        ("<apply><plus/><ci>x</ci><cn>1</cn></apply>", r"\mathrm{plus}(x, 1)"),
        ("<mfrac><mi>x</mi></mfrac>", "x"),
    ],
)
def test_mathml_converts_to_latex(mathml, expected):
    assert render_fragment(f"<p><math>{mathml}</math></p>") == f"${expected}$"
