"""The text of markup inside the main content: characters, scripts, lists, tables and code."""

import html
import inspect
import random
import textwrap

import pytest
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer
from web_pages import PARAGRAPH, extract_text, render_fragment


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("他<b>没</b>来。", "他没来。"),
        ("It is <span>−</span>8 and y <i>≥</i> <b>€</b>2.", "It is −8 and y ≥ €2."),
        ("un<b>believ</b>able", "unbelievable"),
        ("<b>one</b> <i>two</i>", "one two"),
        ("hy&shy;phen and no&nbsp;break", "hyphen and no break"),
        ("今日は\n  晴れです。", "今日は晴れです。"),
        ("first<br>second<br><br><br>third", "first\nsecond\n\nthird"),
        ('<span style="white-space: pre-wrap">first\nsecond</span> and\nthird', "first\nsecond and third"),
        ("She said <q>yes</q>.", "She said “yes”."),
        ('Well done <img class="emoji" alt="🎉" src="a.png">', "Well done 🎉"),
        ("<ruby>山<rp>(</rp><rt>やま</rt><rp>)</rp></ruby>に<ruby><rb>登</rb><rt>のぼ</rt></ruby>る", "山に登る"),
        ('<img alt="O" src="o.gif">nce, <img alt="A" src="a.gif"> long ago', "Once, long ago"),
        ('<label><input type="radio">12</label><label><input type="radio">14</label>', "12 14"),
        ('Title<a href="#title">¶</a>', "Title"),
        ("Press <button>Save</button> to finish.", "Press Save to finish."),
    ],
)
def test_inline_text_reads_as_it_is_displayed(markup, expected):
    assert render_fragment(f"<p>{markup}</p>") == expected


@pytest.mark.parametrize("seed", range(20))
def test_inline_tags_at_random_positions_change_no_character(seed):
    generator = random.Random(seed)
    text = " ".join("".join(generator.choices("aZ9é−≤€不水한ก→😀<&", k=generator.randint(1, 5))) for _ in range(60))
    tags = ("b", "i", "span", "em", "code", "u", "font", "mark", "x-word")
    pieces = ((generator.choice(tags), html.escape(character)) for character in text)
    markup = "".join(f"<{tag}>{piece}</{tag}>" if generator.random() < 0.5 else piece for tag, piece in pieces)
    assert render_fragment(f"<p>{markup}</p>") == text


@pytest.mark.parametrize(
    "markup",
    [
        "<del>40</del>",
        "<s>40</s>",
        '<span style="text-decoration: line-through">40</span>',
        "<span hidden>40</span>",
        '<span style="DISPLAY : none">40</span>',
        '<span class="sr-only">40</span>',
        '<i class="material-icons">home</i>',
        "<script>40</script><style>p {}</style><template>40</template><!-- 40 --><svg><title>40</title></svg>",
    ],
)
def test_deleted_and_hidden_text_is_omitted(markup):
    assert render_fragment(f"<p>It costs {markup}25 euros.</p>") == "It costs 25 euros."


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("3<sup>4</sup> = 81", "3^4 = 81"),
        ("x<sup>n+1</sup> and 10<sup>−12</sup>", "x^{n+1} and 10^{−12}"),
        ("e<sup>x<sup>2</sup></sup>", "e^{x^2}"),
        ("H<sub>2</sub>O and a<sub>ij</sub>", "H_2O and a_{ij}"),
        ("9 metres<sup>2</sup>", "9 metres^2"),
        ("2<sup><i>e</i></sup> and x<sup>a</sup>", "2^e and x^a"),
        ("<sup>14</sup>C dating", "^{14}C dating"),
        ('5<span style="vertical-align: super">2</span> = 25', "5^2 = 25"),
        ('CO<span class="subscript">2</span>', "CO_2"),
        ("log<sub>3</sub>81 and <i>5<sup>k</sup></i><i>p</i>", "log_{3}81 and 5^{k}p"),
        ("x<sub>1</sub><sup>2</sup>", "x_1^2"),
        ('3<sup>a</sup> = 9 <span lang="en">and 7<sup>e</sup> too</span>', "3^a = 9 and 7^e too"),
        ('0.1<span style="text-decoration: overline">6</span>', "0.16\u0305"),
        ('√<span style="text-decoration: overline">x+1</span>', "√(x+1)"),
    ],
)
def test_exponents_and_indexes_keep_their_position(markup, expected):
    assert render_fragment(f"<p>{markup}</p>") == expected


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("the 21<sup>st</sup> and le XIX<sup>e</sup> siècle", "the 21st and le XIXe siècle"),
        ('au 3<sup>e</sup> étage, <span lang="es">la 2<sup>a</sup>.</span>', "au 3e étage, la 2a."),
        ("at 350<sup>o</sup>F, 20<sup>0</sup> C or 45<sup>o</sup>.", "at 350°F, 20° C or 45°."),
        ("Acme<sup>®</sup> Glue<sup>TM</sup>", "Acme® GlueTM"),
        ('in 1905<sup><a href="#note-4">4</a></sup> he', "in 1905[4] he"),
        ('in 1905<a href="#note-4"><sup>4</sup></a> he', "in 1905[4] he"),
        ('in 1905<a class="footnote-ref" href="#note-4">4</a> he', "in 1905[4] he"),
        ('in 1905<sup><a href="#note-4">[4]</a></sup> he', "in 1905[4] he"),
        ("as shown.<sup>2,3</sup> Other studies<sup>12</sup> agree", "as shown.[2,3] Other studies[12] agree"),
        ("only $19<sup>99</sup>", "only $19.99"),
        ("2<sup>1</sup>⁄<sub>4</sub> cups", "2 1⁄4 cups"),
        ('<span>1</span><span class="sr-only">/</span><span>4</span> cup', "1/4 cup"),
        ("<sub>Terms and conditions apply</sub>", "Terms and conditions apply"),
    ],
)
def test_other_raised_text_is_no_exponent(markup, expected):
    assert render_fragment(f"<p>{markup}</p>") == expected


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ('<span class="numerator">5</span>\n<span class="denominator">16</span> inch', "5/16 inch"),
        ('2<span class="frac"><sup>1</sup><sub>4</sub></span>', "2 1/4"),
        ('<span class="fraction"><b>x + 1</b><br><b>2y</b></span>z', "(x + 1)/(2y) z"),
        ('<div class="fraction"><div>5</div><div>16</div></div>', "5/16"),
        ('<span class="frac"><span class="num">1</span>⁄<span class="den">4</span></span>', "1⁄4"),
        ('<span class="num">5</span> <span>apples</span>', "5 apples"),
    ],
)
def test_a_stacked_fraction_has_one_slash(markup, expected):
    assert render_fragment(f"<div>{markup}</div>") == expected


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<ul><li>Salt<li>Oil</ul>", "- Salt\n- Oil"),
        ('<ol start="7"><li><p>Mix</p><li><p>Bake</p></ol>', "7. Mix\n8. Bake"),
        ('<ol><li>Mix<li value="10">Bake<li>Cool</ol>', "1. Mix\n10. Bake\n11. Cool"),
        ("<ol reversed><li>Bronze<li>Silver<li>Gold</ol>", "3. Bronze\n2. Silver\n1. Gold"),
        ('<ol type="a" start="26"><li>Mix<li>Bake</ol>', "z. Mix\naa. Bake"),
        ('<ol style="list-style-type: upper-roman" start="48"><li>Mix<li>Bake</ol>', "XLVIII. Mix\nXLIX. Bake"),
        ('<ol start="x"><li>Mix<li hidden>Wait<li>Bake</ol>', "1. Mix\n2. Bake"),
        ("<ol><li>Mix<ul><li>Salt<li>Oil</ul><li>Bake</ol>", "1. Mix\n  - Salt\n  - Oil\n2. Bake"),
        ("<ol><li><ol><li>Mix</ol></ol>", "1. 1. Mix"),
        ("<ol><li>Run:<pre>if a:\n  b</pre><li>Stop</ol>", "1. Run:\n\nif a:\n  b\n\n2. Stop"),
        ("<ul><li><article>Post<ul><li>Salt</ul></article></ul>", "Post\n\n- Salt"),
        ('<ol style="list-style-type: none"><li>(a) Mix</ol>', "(a) Mix"),
        ("<dl><dt>Salt<dd>A mineral<dt>Oil<dd>A fat</dl>", "Salt\nA mineral\n\nOil\nA fat"),
        ('<p>See:</p><ul><li><a href="/a">Salt</a><li><a href="/b">Oil</a></ul>', "See:\n\n- Salt\n- Oil"),
    ],
)
def test_list_items_keep_their_markers(markup, expected):
    assert render_fragment(markup) == expected


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<tr><th>Year<th>Count<tr><td>1990<td>12", "Year | Count\n1990 | 12"),
        ("<caption>Sizes</caption><tr><td>1<td>2", "Sizes\n\n1 | 2"),
        ("<tr><td>a<td>b<td>c<tr><td>1<td><td>3", "a | b | c\n1 | | 3"),
        ('<tr><td rowspan="2">a<td>b<tr><td>c', "a | b\n| c"),
        ('<tr><td colspan="2">a<td>b<tr><td>1<td>2<td>3', "a | | b\n1 | 2 | 3"),
        ('<tr><td><img src="a.png"><td>a<td><p>b</p><p>c<br>d</p>', "a | b c d"),
        (
            '<tr><th>a<th>b<th>c<tr><td>1<td><img alt="Not included"><td><img alt="x.png">',
            "a | b | c\n1 | Not included",
        ),
        ("<tr><td>m<sup>2</sup><td>b<tr hidden><td>c<td>d", "m^2 | b"),
        ('<tr><td>404<td class="code">missing<tr><td>410<td class="code">gone', "404 | missing\n410 | gone"),
    ],
)
def test_table_cells_stay_apart_and_in_their_columns(rows, expected):
    assert render_fragment(f"<table>{rows}</table>") == expected


def test_a_layout_table_yields_paragraphs():
    menu = "<br>".join(f'<a href="/{index}">Page {index}</a>' for index in range(6))
    page = f"<table><tr><td>{menu}<td><p>{PARAGRAPH}<p>{PARAGRAPH}</table>"
    assert extract_text(page) == f"{PARAGRAPH}\n\n{PARAGRAPH}"


CODE_LINES = ["def scale(x):", "    if x < 2:", "", "\treturn 10  # comment"]


@pytest.mark.parametrize(
    ("wrapper", "line_template"),
    [
        ("<pre><code>{}</code></pre>", "{line}\n"),
        ('<figure><div class="code-toolbar"><pre>{}<button>Copy</button></pre></div></figure>', "{line}<br>"),
        ("<div><code>{}</code></div>", "{line}\n"),
        ('<div style="white-space: pre">{}</div>', "{line}\n"),
        ('<div style="white-space: pre">{}</div>', "<div><span>{line}</span></div>"),
        ('<pre class="line-numbers">{}</pre>', '<span class="line">{line}</span>'),
        ("<pre>{}</pre>", '<span class="line">{line}</span>\n'),
        ("<pre>{}</pre>", '<span class="line"><span class="ln">{number}</span><span>{line}\n</span></span>'),
        ("<pre>{}</pre>", '<span style="user-select:none">{number} </span>{line}\n'),
        ("<pre>{}</pre>", '<div class="token-line">{line}<br></div>'),
        ('<pre><ol class="linenums">{}</ol></pre>', "<li>{line}</li>"),
        ("<div>\n{}</div>", '<div class="cm-line">{line}</div>\n'),
        ("<table>{}</table>", '<tr><td data-line="{number}"></td><td class="blob-code">{line}</td></tr>\n'),
        ("<table>{}</table>", '<tr><td>{number}</td><td class="source">{line}</td></tr>'),
    ],
)
def test_code_keeps_its_lines_and_indentation(wrapper, line_template):
    lines = (line_template.format(line=html.escape(line), number=number) for number, line in enumerate(CODE_LINES, 1))
    assert render_fragment(wrapper.format("".join(lines))) == "\n".join(CODE_LINES)


@pytest.mark.parametrize("line_numbers", [False, "table", "inline"])
def test_source_highlighted_by_pygments_is_recovered_exactly(line_numbers):
    source = inspect.getsource(textwrap)
    markup = highlight(source, PythonLexer(), HtmlFormatter(linenos=line_numbers, linenostart=40))
    assert render_fragment(markup) == source.strip()


def test_a_break_between_line_elements_is_an_empty_line():
    markup = '<div style="white-space: pre;"><div>if a:</div><br><div>  b()</div></div>'
    assert render_fragment(markup) == "if a:\n\n  b()"


@pytest.mark.parametrize("separator", ["", "\n"])
def test_a_diff_keeps_its_removed_lines(separator):
    markup = f"<pre> a\n<del>-b</del>{separator}<ins>+c</ins>\n d = <del>-1</del><ins>2</ins></pre>"
    assert render_fragment(markup) == " a\n-b\n+c\n d = 2"


def test_the_attribution_of_a_quotation_is_kept():
    assert (
        render_fragment("<blockquote><p>Cast off.</p><footer>A pilot</footer></blockquote>") == "Cast off.\n\nA pilot"
    )


def test_an_exponent_in_preformatted_text_is_kept():
    assert render_fragment("<pre>n &lt;= 10<sup>5</sup></pre>") == "n <= 10^5"


def test_no_break_spaces_indent_a_line():
    assert render_fragment("<p>if a:<br>\n&nbsp; &nbsp; b()</p>") == "if a:\n    b()"
