"""Whole pages: decoding, selection of the main content, limits, and real pages."""

import random
import re
from collections import Counter
from statistics import fmean

import polars as pl
import pytest
from fastwarc.warc import ArchiveIterator, WarcRecordType
from web_pages import PARAGRAPH, extract_text

from curation_platform.ingest.pages import decode_page, extract_page

FRENCH = "Le théâtre était fermé, “hélas”, et l’entrée coûte 5 € pour les élèves."
CHINESE = "今天我们去公园散步，天气很好，大家都很高兴。"
JAPANESE = "今日は公園を散歩しました。天気がとても良かったです。"
RUSSIAN = "Сегодня мы гуляли в парке, и погода была хорошей."


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("latin1", "cp1252", FRENCH),
        ("gb2312", "gb18030", "朱镕基𠀀"),
        ("big5", "big5", "今天天氣很好"),
        ("Shift_JIS", "cp932", "②の㈲髙橋"),
        ("euc-kr", "cp949", "햏자와 뷁"),
        ("iso-8859-1", "utf-8-sig", FRENCH),
        ("utf-8", "utf-16", FRENCH),
        ("no-such-charset", "utf-8", FRENCH),
        ("base64", "utf-8", FRENCH),
        ("utf-7", "utf-8", "a+b-c"),
    ],
)
def test_a_charset_label_has_its_meaning_in_browsers(label, codec, text):
    assert decode_page(text.encode(codec), f"text/html; charset={label}") == text


@pytest.mark.parametrize(
    ("declaration", "codec"),
    [
        ('<meta charset="iso-8859-5">', "iso-8859-5"),
        ('<?xml version="1.0" encoding="iso-8859-5"?>', "iso-8859-5"),
        (f'<head><script>{"x;" * 50_000}</script><meta charset="iso-8859-5">', "iso-8859-5"),
        ('<!-- <meta charset="koi8-r"> -->', "utf-8"),
        ('<meta charset="utf-16">', "utf-8"),
    ],
    ids=["meta", "xml", "late-meta", "comment", "utf-16"],
)
def test_a_declaration_in_the_page_is_read_as_in_browsers(declaration, codec):
    assert decode_page(f"{declaration}да".encode(codec), None) == f"{declaration}да"


@pytest.mark.parametrize(
    ("codec", "text"),
    [("utf-8", FRENCH), ("cp1252", FRENCH), ("gbk", CHINESE), ("cp932", JAPANESE), ("cp1251", RUSSIAN)],
)
def test_an_undeclared_encoding_is_detected(codec, text):
    assert extract_page(f"<p>{text}</p>".encode(codec), "text/html", None)[0] == text


def test_an_invalid_byte_costs_one_character():
    assert decode_page(b"\xff" + FRENCH.encode(), "text/html; charset=utf-8") == "\ufffd" + FRENCH


ARTICLE = f"<p>{PARAGRAPH}</p>" * 4
ARTICLE_TEXT = "\n\n".join([PARAGRAPH] * 4)
NOTICE = "We and our partners store information on your device in order to show you personalized offers."
MENU = "<ul>" + "".join(f'<li><a href="/{index}">Section {index}</a>' for index in range(8)) + "</ul>"


@pytest.mark.parametrize(
    "boilerplate",
    [
        MENU,
        f"<nav>{MENU}</nav>",
        f"<footer>{NOTICE}</footer>",
        f"<aside>{NOTICE}</aside>",
        f'<form><input type="radio">{NOTICE}<input type="email"></form>',
        f'<div id="cookieNotice">{NOTICE}</div>',
        f'<div role="dialog">{NOTICE}</div>',
        f'<div class="comments">{NOTICE}</div>',
        f'<h2>More stories</h2><div class="related-posts">{NOTICE}</div>',
        f"<div hidden>{NOTICE * 200}</div>",
        f"<del><p>{NOTICE * 200}</p></del>",
        '<a href="#top">Back to top</a>',
    ],
    ids=lambda markup: markup[:30],
)
def test_boilerplate_is_removed(boilerplate):
    assert extract_text(ARTICLE + boilerplate) == ARTICLE_TEXT


@pytest.mark.parametrize(
    "template",
    [
        "<form>{}</form>",
        '<div class="content-sidebar-wrap">{}<div class="sidebar">An advertisement</div></div>',
        '<div class="nav-open">{}</div>',
        "<body><noscript>{}</noscript><div id='app'>Loading</div>",
        '<div hidden id="S:0">{}</div><footer>' + NOTICE * 5 + "</footer>",
    ],
    ids=lambda markup: markup[:30],
)
def test_content_inside_a_misleading_wrapper_is_kept(template):
    assert extract_text(template.format(ARTICLE)) == ARTICLE_TEXT


@pytest.mark.parametrize(
    "template",
    [
        '<section id="cookies">{}</section>',
        '<div class="tag-social">{}</div>',
        '<aside class="footnote">{}</aside>',
        '<div role="tabpanel" hidden>{}</div>',
        '<div class="hidden md:block">{}</div>',
        "<details>{}</details>",
        '<form><label><input type="radio">{}</label><input type="submit"></form>',
    ],
)
def test_a_short_section_of_the_content_is_kept(template):
    assert extract_text(f"<main>{ARTICLE}{template.format(NOTICE)}</main>") == f"{ARTICLE_TEXT}\n\n{NOTICE}"


@pytest.mark.parametrize("wrapper", ['<div class="post">', '<div class="comment">', "<article>", "<form>"])
@pytest.mark.parametrize("first_post_length", [0, 300])
def test_every_post_of_a_thread_is_kept(wrapper, first_post_length):
    end_tag = f"</{wrapper[1:-1].split()[0]}>"
    posts = [f"Reply {index} says that the timetable for the ferry changes in May." for index in range(100)]
    posts[0] += f"<p>{PARAGRAPH}</p>" * first_post_length
    text = extract_text(f"<nav>{MENU}</nav><div>{''.join(wrapper + post + end_tag for post in posts)}</div>")
    assert re.findall(r"Reply (\d+)", text) == [str(index) for index in range(100)]


@pytest.mark.parametrize("long_answer_count", [1, 3])
def test_a_short_question_and_a_short_answer_are_kept_beside_long_answers(long_answer_count):
    bodies = ["<p>Try this:</p><pre>sort -u</pre>", *[ARTICLE * 3] * long_answer_count]
    answers = "".join(f'<div class="answer"><div class="body">{body}</div></div>' for body in bodies)
    page = (
        '<div><h1><a href="/q/7">How to list unique lines?</a></h1></div><div><div class="question"><div class="body">'
        f"<p>This fails:</p><pre>uniq a</pre></div></div><div>{answers}</div></div><div>Example Answers</div>"
    )
    expected_start = "How to list unique lines?\n\nThis fails:\n\nuniq a\n\nTry this:\n\nsort -u"
    assert extract_text(page) == "\n\n".join([expected_start, *[ARTICLE_TEXT] * 3 * long_answer_count])


def test_short_replies_to_a_long_post_are_kept():
    posts = "".join(
        f'<div class="row{index % 2}"><div class="postbody"><div class="text">{body}</div></div></div>'
        for index, body in enumerate([f"{PARAGRAPH}<br><br>{PARAGRAPH}", "Which pier?", "The old one."])
    )
    page = f'<div><h2><a href="/t/7">Ferries</a></h2>{posts}</div>'
    assert extract_text(page) == f"Ferries\n\n{PARAGRAPH}\n\n{PARAGRAPH}\n\nWhich pier?\n\nThe old one."


@pytest.mark.parametrize(("heading", "is_title"), [("Example Times", False), ("Why the ferry stops in winter", True)])
def test_a_linked_heading_is_the_title_unless_it_is_as_short_as_a_site_name(heading, is_title):
    assert (heading in extract_text(f'<h1><a href="/a">{heading}</a></h1><article>{ARTICLE}</article>')) == is_title


def test_a_short_article_before_much_longer_comments_is_kept_whole():
    items = [f"Stop {index}" for index in range(25)]
    article = f"<article><h1>Route</h1><ul><li>{'<li>'.join(items)}</ul></article>"
    text = extract_text(f'{article}<div id="comments">{ARTICLE * 5}</div>')
    assert text.startswith("Route\n\n- " + "\n- ".join(items))


def test_the_title_and_the_lead_above_the_body_are_kept():
    page = f"<div>Example Times</div><header><h1>Ferries</h1><p>A guide.</p></header><div>{ARTICLE}</div>"
    assert extract_text(page) == f"Ferries\n\nA guide.\n\n{ARTICLE_TEXT}"


@pytest.mark.parametrize(
    "template",
    [
        '<button class="collapsible">{}</button>\n<div style="display: none">{}</div>',
        '<h3 class="faq-title">{}</h3><p hidden>{}</p>',
    ],
)
def test_a_closed_panel_after_its_title_is_kept(template):
    panel = template.format("Are dogs allowed?", "Only on deck.")
    assert extract_text(f"<main>{ARTICLE}{panel}</main>") == f"{ARTICLE_TEXT}\n\nAre dogs allowed?\n\nOnly on deck."


@pytest.mark.parametrize("content_type", [None, "application/xhtml+xml"])
@pytest.mark.parametrize(
    "markup",
    [
        "<title/>",
        '<script src="a.js" />',
        "<textarea />",
        '<div hidden=""/>',
        """<script>f('<script src="a"/>')</script>""",
    ],
)
def test_an_empty_element_tag_in_xhtml_has_no_content(markup, content_type):
    page = f'<html xmlns="http://www.w3.org/1999/xhtml"><body>{markup}{ARTICLE}<p>One<br/>two</p></body></html>'
    assert extract_page(page.encode(), content_type, None)[0] == f"{ARTICLE_TEXT}\n\nOne\ntwo"


def test_links_to_other_hosts_come_from_the_whole_page():
    page = b'<nav><a href="//www.b.example/x">b</a></nav><a href="https://a.example/y">a</a><a href="/z">z</a>'
    assert extract_page(page, None, "https://a.example/")[1] == {("a.example", "b.example")}


@pytest.mark.parametrize("markup", ["", " \n", "<frameset><frame></frameset>", "<title>Only a title</title>"])
def test_a_page_with_no_text_yields_an_empty_string(markup):
    assert extract_text(markup) == ""


@pytest.mark.parametrize("tags", ["<div>", "<b>", "<ul><li>", "<table><tr><td>"])
def test_a_page_beyond_the_depth_limit_is_rejected(tags):
    assert extract_page(f"{tags}x".encode() * 1001, None, None).reason == "too_deep"


def test_a_page_with_over_a_million_start_tags_is_rejected():
    assert extract_page(b"<p>x" * 1_000_001, None, None).reason == "too_large"


@pytest.mark.parametrize("tag", ["div", "span", "sup", "blockquote"])
def test_a_page_within_the_depth_limit_yields_its_text(tag):
    assert extract_text(f"<{tag}>" * 990 + f"<script>var x</script><p>{PARAGRAPH}</p>") == PARAGRAPH


@pytest.mark.parametrize("seed", range(10))
def test_random_markup_yields_text_with_no_control_character(seed):
    generator = random.Random(seed)
    tags = (
        "p div ol ul li table tr td th caption pre code sup sub a math mfrac mmultiscripts mfenced mover br h1 h2 img"
    )
    tags += " main nav q script ruby rt mjx-container mjx-munderover mjx-mi mjx-msubsup span span"
    attributes = ["", "", "", "hidden", "start=-3 type=i", "colspan=0 rowspan=-1", "href=#", "style=white-space:pre"]
    attributes += [f"class={name}" for name in ("math", "katex", "katex-html", "msupsub", "line", "code", "MathJax")]
    for _ in range(100):
        pieces = (
            generator.choice([f"<{tag} {generator.choice(attributes)}>"] * 2 + [f"</{tag}>", "1", "word \0\n"])
            for tag in generator.choices(tags.split(), k=80)
        )
        assert "\0" not in extract_text("".join(pieces))


def extract_archive(path):
    """Map the URL of each page in the WARC file at `path` to its text."""
    with path.open("rb") as stream:
        return {
            record.headers["WARC-Target-URI"]: extract_page(
                record.reader.read(), record.http_headers.get("Content-Type"), None
            )[0]
            for record in ArchiveIterator(stream, record_types=WarcRecordType.response)
        }


RADIUS = r"The radius obeys $r^2=\frac{3}{4}$ in metres."
FUNCTION = "\n\ndef fill(tank):\n    return 1"
FAULT_CASES = {
    "markup": {
        "one-character": "今天不开门。It is −3 °C, x ≤ 5, and it costs €9.",
        "ruby": "朝に水を汲む。",
        "figure-code": "tank.fill(30)",
        "list": "- Two bags of gravel for the base\n- One bag of sand",
        "row-code": FUNCTION,
        "numbered-code": f".{FUNCTION}",
        "steps": "4. Dig the hole.\n5. Pour the base.",
    },
    "maths": {
        "sup": "10^3 litres, and 2^5 = 32",
        "del": "It costs 65 pounds.",
        "mathml": r"The share is $\frac{1}{2}$ of the tank.",
        **dict.fromkeys(("katex", "wiki", "mathjax", "image"), RADIUS),
    },
    "charset": {
        **dict.fromkeys(("one-bad-byte", "utf8-undeclared", "bom"), "Le café près"),
        "cp949": "똠양꿍을",
        "cp932": "①の水槽は㈱の倉庫",
    },
}


@pytest.mark.parametrize(("archive", "case"), [(name, case) for name, cases in FAULT_CASES.items() for case in cases])
def test_a_known_fault_has_the_right_result(shared, archive, case):
    texts = {
        url.rpartition("/")[2]: text for url, text in extract_archive(shared / f"faults/html/{archive}.warc").items()
    }
    assert FAULT_CASES[archive][case] in texts[case]


def test_real_pages_yield_their_main_text(shared):
    texts = extract_archive(shared / "crawl/snapshot-3/pages.warc.gz")
    scores, lost_urls = [], []
    for url, main_text in pl.read_ndjson(shared / "truth/snapshot-3-main-text.jsonl.zst").select("url", "text").rows():
        extracted, expected = (Counter(re.findall(r"\w+", text.lower())) for text in (texts[url], main_text))
        common_count = (extracted & expected).total()
        scores.append(2 * common_count / (extracted.total() + expected.total()))
        if expected.total() >= 300 and common_count < expected.total() / 10:
            lost_urls.append(url)
    assert fmean(scores) >= 0.85
    assert len(lost_urls) <= 2
