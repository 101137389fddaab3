"""The default rules. Other test modules import the sample texts and helpers from here."""

import random
import string
import textwrap

import polars as pl
import pytest
from corpus import article
from hypothesis import given
from hypothesis import strategies as st

from curation_platform.clean.rules import DEFAULT_RULES, CleanSettings, apply_rules, describe_failure
from curation_platform.clean.signal_names import LINE_SIGNALS, PROSE_SIGNALS, SIGNALS
from curation_platform.clean.signals import compute_signals

PROSE = {
    "en": "The river rose through the night, and by morning the lower fields were under water. Farmers who had "
    "seen it before moved their animals to the ridge and waited. The council opened the school as a shelter, "
    "though few people came. By Friday the water had drained away, leaving a thin grey silt that will feed next "
    "year's wheat.",
    "de": "Der Fluss stieg in der Nacht, und am Morgen standen die unteren Felder unter Wasser. Bauern, die das "
    "schon kannten, trieben ihre Tiere auf den Hügel und warteten ab. Die Gemeinde öffnete die Schule als "
    "Notunterkunft, doch nur wenige kamen. Bis Freitag war das Wasser abgeflossen und hinterließ grauen "
    "Schlamm, der im nächsten Jahr den Weizen düngt.",
    "zh": "河水整夜上涨，到了早晨，低处的田地已经被淹没。有经验的农民把牲畜赶到山坡上等待。村里把学校改成了临时住所，"
    "但是来的人不多。到星期五，洪水退去，留下一层灰色的淤泥，明年的小麦会因此长得更好。",
    "ja": "川は夜のあいだに増水し、朝には低い畑が水につかっていました。経験のある農家は家畜を丘の上に移して待ちました。"
    "町は学校を避難所として開きましたが、来た人はわずかでした。金曜日には水が引きました。",
    "ko": "강물은 밤새 불어났고 아침이 되자 낮은 밭은 물에 잠겼다. "
    "예전에도 이런 일을 겪은 농부들은 가축을 언덕 위로 옮기고 "
    "기다렸다. 마을은 학교를 대피소로 열었지만 찾아온 사람은 많지 않았다. "
    "금요일이 되자 물이 빠졌고 얇은 회색 진흙이 남았다. "
    "이 흙은 내년에 심을 밀을 잘 자라게 할 것이라고 마을 노인들은 말했다. 아이들은 다시 학교로 돌아갔다.",
    "th": "น้ำในแม่น้ำขึ้นสูงตลอดทั้งคืน พอถึงตอนเช้าทุ่งนาด้านล่างก็จมอยู่ใต้น้ำ ชาวนาที่เคยเจอมาก่อนพาสัตว์เลี้ยงขึ้นไปรอบนเนินเขา",
}
CODE = "\n".join(
    f"int part{n}(int *rows) {{\n  if (rows[{n}] > limit) {{\n    return {n * n};\n  }}\n}}" for n in range(12)
)


NOUN_TEXT = """kettle lantern saddle compass blanket ladder mirror basket hammer candle pillow bucket shovel helmet
    carpet whistle anchor barrel funnel magnet ribbon teapot trowel wallet zipper"""
NOUNS = NOUN_TEXT.split()


def compute_verdicts(texts, kind="web", **settings):
    signals = compute_signals(texts).with_columns(kind=pl.lit(kind), blocked=False, allowed=True)
    return apply_rules(signals, CleanSettings(**settings))


def get_reason(text, kind="web", **settings):
    return compute_verdicts([text], kind, **settings)["reason"].item()


def generate_phrases(count, length, words=NOUNS):
    rng = random.Random(count)
    return [" ".join(rng.sample(words, length)) for _ in range(count)]


def generate_gibberish():
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9))) for _ in range(200)]
    return ". ".join(generate_phrases(15, 9, words)) + "."


JUNK = {
    "fragment": ("Hello there.", "too_short"),
    "loop": ("Buy cheap watches now. " * 40, "mostly_repeated"),
    "menu": ("\n".join(generate_phrases(40, 2)).title(), "listing"),
    "chinese menu": (
        "\n".join(PROSE["zh"].replace("，", "").replace("。", "")[i : i + 4] for i in range(0, 80, 4)),
        "listing",
    ),
    "products": ("\n".join(f"{name.title()}\n${n}.99" for n, name in enumerate(generate_phrases(30, 3))), "listing"),
    "keywords": (", ".join(generate_phrases(60, 3)), "listing"),
    "numbers": ("\n".join(f"{n * 7919 % 1000} {n * 104729 % 997}.5" for n in range(60)), "listing"),
    "menu with a sentence": (
        "\n".join(generate_phrases(50, 2)).title() + "\n" + PROSE["en"][:150] + ".",
        "little_prose",
    ),
    "teasers": ("\n".join(f"{article(n, lines=1)[:130]} […]\nRead more" for n in range(8)), "teasers"),
    "stuffing": (
        " ".join(f"The mattress with {pair} and more." for pair in generate_phrases(25, 2)),
        "keyword_stuffing",
    ),
    "gibberish": (generate_gibberish(), "gibberish"),
}
GOOD_PAGES = {
    "forum thread": "\n".join(f"user{n}\nMember\nJoined 2019\n{article(n, lines=1)}\nReply\nQuote" for n in range(8)),
    "quoted replies": f"{PROSE['en']}\n" + "\n".join(f"{PROSE['en'][:160]}\n{article(n, lines=2)}" for n in range(3)),
    "informal post": "\n".join(f"{article(n, lines=1)[:-1]}... or so they said..." for n in range(6)),
    "documentation": "\n".join(
        f"{noun}\nParameters\nNone\nReturns\n{article(noun, lines=1)[:-1]}" for noun in NOUNS[:8]
    ),
    "bulleted guide": "\n".join(f"- {line}" for line in article(3, lines=8).splitlines()),
    "article with a table": article(4, lines=6)
    + "".join(f"\n{noun.title()} | {n} | {n * 37} | {n * n}" for n, noun in enumerate(NOUNS * 3)),
    "transcript": PROSE["en"].lower().replace(",", "").replace(".", ""),
    "capitals": PROSE["en"].upper(),
    "wrapped": textwrap.fill(PROSE["en"], 25),
    "tokenized chinese": " ".join(PROSE["zh"]),
    "code": CODE,
}
LAYOUTS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "flattened": lambda text: " ".join(text.split()),
    "wrapped": lambda text: textwrap.fill(text, 40, break_long_words=False, break_on_hyphens=False),
}


def test_published_signals_equal_direct_counts():
    row = compute_signals(["- the cat sat\n- the cat sat\nof 12 #dogs...\nEnd."]).row(0, named=True)
    assert (row["words"], row["stop_words"]) == (10, 2)
    assert row["mean_word_length"] == pytest.approx(2.9)
    assert row["letter_word_share"] == pytest.approx(0.9)
    assert row["hashes_per_word"] == row["ellipses_per_word"] == pytest.approx(0.1)
    assert (row["bullet_line_share"], row["ellipsis_line_share"], row["repeated_line_share"]) == (0.5, 0.25, 0.25)
    assert row["top_4gram_characters"] == pytest.approx(2 * len("- the cat sat") / 48)


def test_prose_signals_equal_direct_counts():
    sentence = "Seven herons waited beside Lake Orta until dusk."
    row = compute_signals([f"Home News\n{sentence}\n{sentence}"]).row(0, named=True)
    # Of 18 words, the second sentence's 8 repeat. In the first, "Seven" and "Orta" follow a capitalized word.
    assert [row[name] for name in PROSE_SIGNALS] == pytest.approx([6 / 18, 8 / 18, 0, 0, 4])


@given(st.text())
def test_every_signal_of_any_text_is_finite_and_not_negative(text):
    assert all(0 <= value < float("inf") for value in compute_signals([text]).select(SIGNALS).row(0))


@pytest.mark.parametrize("language", PROSE)
def test_good_prose_passes_in_its_language(language):
    assert compute_verdicts([PROSE[language]]).select("language", "reason").row(0) == (language, None)


@pytest.mark.parametrize("name", GOOD_PAGES)
def test_good_page_passes(name):
    assert get_reason(GOOD_PAGES[name]) is None


@pytest.mark.parametrize("name", JUNK)
def test_junk_is_rejected_with_its_reason(name):
    text, expected_reason = JUNK[name]
    assert get_reason(text) == expected_reason


def test_megabytes_of_spaces_or_without_one_are_too_short():
    assert set(compute_verdicts([" " * 5_000_000 + "x", "x" * 5_000_000])["reason"]) == {"too_short"}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_changes_no_verdict(layout):
    texts = [*GOOD_PAGES.values(), *PROSE.values(), *(text for text, _ in JUNK.values())]
    assert compute_verdicts(map(LAYOUTS[layout], texts))["reason"].equals(compute_verdicts(texts)["reason"])


@given(st.lists(st.tuples(st.text(min_size=1), st.sampled_from(["\n", "\r\n", "\n\n", "  "])), max_size=30))
def test_white_space_changes_only_the_signals_of_lines(pieces):
    pieces = [(text.replace("\u200b", ""), separator) for text, separator in pieces]
    original, flattened = "".join(map("".join, pieces)), "".join(f"{text} " for text, _ in pieces)
    columns = pl.exclude(*LINE_SIGNALS, "^c4_.*$", "control_character_share")
    assert compute_signals([original]).select(columns).equals(compute_signals([flattened]).select(columns))


@given(st.integers(0, 1000), st.sampled_from(["\r\n", "\n\n", " \r\n\r\n"]))
def test_line_endings_change_only_the_share_of_blank_lines(seed, ending):
    signals = compute_signals([article(seed), article(seed).replace("\n", ending)]).drop("blank_line_share")
    assert signals.row(0) == signals.row(1)


def test_wrapped_lines_do_not_count_as_unpunctuated():
    text = textwrap.fill(f"{PROSE['en']} {article(1, lines=3)}", 72)
    assert compute_signals([text])["punctuated_line_share"].item() > 0.3


def test_rules_none_passes_junk():
    assert compute_verdicts([text for text, _ in JUNK.values()], rules="none")["passed"].all()


def test_limit_setting_replaces_the_default():
    assert get_reason(PROSE["en"], limits={"too_short": 100}) == "too_short"


def test_limit_setting_enables_an_optional_rule():
    assert get_reason(GOOD_PAGES["forum thread"], limits={"repeated_lines": 0.3}) == "repeated_lines"


def test_repeated_phrases_reject_synthetic_text_but_not_web_pages():
    text = GOOD_PAGES["quoted replies"]
    assert (get_reason(text), get_reason(text, "synthetic")) == (None, "repeated_5grams")


def test_books_are_not_held_to_the_rules_of_web_pages():
    assert get_reason(JUNK["products"][0], "books") is None


@pytest.mark.parametrize("reason", [name for name, rule in DEFAULT_RULES.items() if rule.default_scope is None])
def test_stored_verdict_of_an_optional_rule_is_described_from_its_own_signal(reason):
    rule = DEFAULT_RULES[reason]
    verdict = pl.DataFrame({"reason": reason, "kind": "web", rule.signal: 0.5})
    assert (
        describe_failure(verdict, CleanSettings())
        == f"{rule.signal} is 0.5, {rule.rejects} the limit of {rule.limit:g}"
    )


def test_shared_prose_passes_with_and_without_line_breaks(shared):
    assert compute_verdicts(pl.read_ndjson(shared / "faults/rules/line-breaks.jsonl")["text"])["passed"].all()


def test_shared_articles_pass_in_every_language(shared):
    articles = pl.read_ndjson(shared / "truth/translations.jsonl.zst")
    verdicts = compute_verdicts(articles["text"])
    assert verdicts["language"].equals(articles["language"])
    assert verdicts["passed"].all()


def test_shared_pages_without_line_breaks_keep_99_percent_of_their_words(shared):
    verdicts = compute_verdicts(pl.read_ndjson(shared / "pool/part-12.jsonl.zst")["text"])
    assert verdicts.filter("passed")["words"].sum() > 0.99 * verdicts["words"].sum()
