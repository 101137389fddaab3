"""Documents that contain an evaluation item are found in any formatting, and no others."""

import json
import random
import unicodedata

import polars as pl
import pytest
from corpus import article, pages, sentence, write_lines
from hypothesis import given
from hypothesis import strategies as st
from test_clean import PROSE

from curation_platform.clean.contamination import find_overlaps
from curation_platform.clean.item_index import build_item_index
from curation_platform.ingest.evaluation import SEARCH_COLUMNS, EvaluationFile, read_items
from curation_platform.ingest.fields import InputSettings

QUESTION = "Why did the café's first 1,250 well-known guests order twenty-five CO2 filters?"
QUIZ = {"query": "Question: What lifts a kite?", "choices": ["moving air", "tar", "moonlight", "wet rope"], "gold": 0}


def index_passages(passages):
    return build_item_index(pl.DataFrame([{"passages": [passage]} for passage in passages], SEARCH_COLUMNS))


@pytest.fixture
def index_rows(tmp_path):
    def build(*rows):
        path = write_lines(tmp_path / "items.jsonl", rows)
        return build_item_index(read_items([EvaluationFile("task", path, is_test=True)], InputSettings()))

    return build


def find_item(index, text):
    return find_overlaps(index, pl.Series([text])).item()


def is_flagged(index, text):
    return find_item(index, f"{article(1)}\n{text}\n{article(2)}") is not None


WORDS = st.lists(st.sampled_from(["ab", "cd"]), max_size=24)


@given(st.lists(WORDS, max_size=30), WORDS)
def test_the_result_equals_a_substring_search(items, document):
    def overlaps(item):
        runs = [item[start : start + 13] for start in range(max(1, len(item) - 12))] if len(item) >= 8 else []
        return any(" ".join(run) in " ".join(document) for run in runs)

    expected = next((number for number, item in enumerate(items) if overlaps(item)), None)
    assert find_item(index_passages(" ".join(item) for item in items), ", ".join(document).upper()) == expected


@pytest.mark.parametrize(
    "text",
    [
        QUESTION.upper(),
        QUESTION.replace("é", "e"),
        unicodedata.normalize("NFD", QUESTION),
        QUESTION.replace("fi", "ﬁ").replace("CO2", "CO₂").replace("'", "’"),
        QUESTION.replace("1,250", "１２５０"),
        QUESTION.replace("1,250", "١٢٥٠"),
        QUESTION.replace("1,250", "1 250.00"),
        QUESTION.replace("1,250", "one thousand two hundred and fifty"),
        QUESTION.replace("twenty-five", "25"),
        QUESTION.replace("guests", "gu\xade\u200bsts"),
        QUESTION.replace("guests", "gue-\nsts"),
        QUESTION.replace("'s", " 's").replace("well-known", "wellknown"),
        QUESTION.replace("é'", "&eacute;&#39;"),
        QUESTION.replace("'", "&amp;#x27;"),
        QUESTION.replace("'", "â€™"),
        json.dumps(QUESTION.replace(" order", "\norder")),
        QUESTION.replace("guests", "guests[3][citation needed]"),
        QUESTION.replace("guests", '<a href="/guests">guests</a>'),
        QUESTION.replace("guests", "[b]guests[/b]"),
        QUESTION.replace("twenty-five", "**[25](https://example.org/count)**"),
        QUESTION.replace("CO2", r"$\mathrm{CO}_2$"),
        QUESTION.replace("twenty-five", "25 25"),
        "41 Why did the café's first\n42 1,250 well-known guests\n43 order twenty-five CO2 filters?",
        "1\n00:01:00,000 --> 00:01:02,500\n"
        + QUESTION.replace(" guests", "\n\n2\n00:01:03,000 --> 00:01:05,500\nguests"),
        QUESTION.replace(" 1,250", "\n1,250") + "\n2 points",
        f'<meta name="description" content="{QUESTION}">',
    ],
)
def test_a_reformatted_item_is_found(text):
    assert is_flagged(index_passages([QUESTION]), text)


@pytest.mark.parametrize("edit", [("guests", "cooks"), ("1,250", "1,350"), ("Why", "How"), ("filters", "filtersets")])
def test_a_different_sentence_is_not_flagged(edit):
    assert not is_flagged(
        index_passages([QUESTION.replace("twenty-five ", "")]), QUESTION.replace("twenty-five ", "").replace(*edit)
    )


@given(st.text(max_size=200))
def test_an_item_is_found_among_arbitrary_characters(noise):
    assert find_item(index_passages([QUESTION]), f"{noise} {QUESTION} {noise}") == 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3. What lifts a kite?\nA. tar\nB. moonlight\nC. wet rope\nD. moving air", True),
        ("What lifts a kite? (2 points) (a) moving air (b) tar", True),
        ("What lifts a kite?\nThe correct answer is: moving air", True),
        ("Term: moving air. Definition: What lifts a kite?", True),
        (json.dumps(QUIZ), True),
        ("What lifts a kite?", False),
        ("What lifts a kite? Not moonlight.", False),
        ("What lifts a kite? It starts with a wet rope.", False),
        (f"What lifts a kite? {article(3)} It is moving air.", False),
        ("A. moving air B. tar C. moonlight D. wet rope", False),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_short_question_counts_only_with_its_answer_or_choices(index_rows, text, expected):
    assert is_flagged(index_rows(QUIZ), text) == expected


@pytest.mark.parametrize(
    ("item", "text"),
    [
        (
            "Find ω when θ = sqrt(2) and the speed is ≤ 4π",
            r"Find $\omega$ when $\theta=\sqrt{2}$ and the speed is $\leq 4\pi$",
        ),
        ("ما هو اسم أطول نهر في قارة أفريقيا كلها", "ما هو اسم اطول نهـــر في قارة أفريقيا كلها"),
    ],
)
def test_other_notations_of_a_letter_are_equal(item, text):
    assert is_flagged(index_passages([item]), text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Which colour do harbour pilots use for warning flags?\na) deep red b) pale green c) white", True),
        ("Which colour do harbour pilots use for warning flags?\na) deep red b) pale green c) black", False),
        ("What should the kitchen be painted?\na) deep red b) pale green c) white", False),
    ],
)
def test_a_respelled_question_counts_with_every_choice(index_rows, text, expected):
    question = "Which color do harbor pilots use for warning flags?"
    index = index_rows({"question": question, "choices": ["deep red", "pale green", "white"], "answer": 0})
    assert is_flagged(index, text) == expected


def test_a_common_statement_counts_only_as_a_quiz(index_rows):
    index = index_rows({"query": "The Sun is a", "choices": ["star", "moon", "comet"], "gold": 0})
    assert not is_flagged(index, "The Sun is a star of middle age.")
    assert is_flagged(index, "The Sun is a\n1) comet\n2) star\n3) moon")


def test_a_question_of_one_word_is_found_by_its_answer(index_rows):
    index = index_rows({"goal": "mop", "sol1": "can soak up spilled lemonade", "sol2": "can slice bread", "label": 0})
    assert is_flagged(index, "Q: mop\nA: can soak up spilled lemonade")
    assert not is_flagged(index, "A towel can soak up spilled lemonade")


def test_a_question_that_many_items_share_counts_only_with_its_choices(index_rows):
    question = "Which one of the following statements is not true?"
    rows = [{"question": question, "choices": [f"{name} sinks", f"{name} burns"], "answer": 0} for name in "PQR"]
    assert not is_flagged(index_rows(*rows), f"{question}\nA. Owls hunt\nB. Owls swim")
    assert is_flagged(index_rows(*rows), f"{question}\nA. Q burns\nB. Q sinks")


@pytest.mark.parametrize("filler", ["_", "jar", "box"])
def test_a_sentence_with_a_blank_is_found_with_any_choice(index_rows, filler):
    stem, ending = "The jar did not fit inside the box because", "was far too tall."
    index = index_rows(
        {"context_options": [f"{stem} {name}" for name in ("jar", "box")], "continuation": ending, "gold": 0}
    )
    assert is_flagged(index, f"{stem} {filler} {ending}")


def test_stock_phrases_in_kana_and_thai_are_no_overlap_and_whole_sentences_are():
    index = index_passages(["先生の質問に答えることができるようになりました", PROSE["ja"], PROSE["th"]])
    assert find_item(index, "泳ぐことができるようになりました。") is None
    assert [find_item(index, PROSE[language][:45]) for language in ("ja", "th")] == [1, 2]


def test_planted_items_are_flagged_and_kept_out_of_the_mix(curate, tmp_path, tiny):
    rng = random.Random(0)
    long_item, question = " ".join(sentence(rng) for _ in range(3)).split(), "Which gas do green plants take in by day?"
    chinese = "地球绕太阳公转一周大约需要多少天的时间？"
    items = [{"text": " ".join(long_item)}, {"text": chinese}, {"text": "Only seven words are in this item"}]
    items.append({"query": f"Question: {question}", "choices": ["Carbon dioxide"], "gold": 0})
    planted = {
        "13 words": f"{article(1)} {' '.join(long_item[5:18]).upper()} zzz",
        "12 words": f"{article(2)} zzz {' '.join(long_item[5:17])} zzz",
        "question": f"{article(3)}\n{question}\nA. Oxygen",
        "7 words": f"{article(4)} Only seven words are in this item.",
        "chinese": f"{PROSE['zh']}\n1. {chinese}",
    }
    corpus = write_lines(
        tmp_path / "a.jsonl", [{"id": name, "text": text} for name, text in planted.items()] + pages(9, 3)
    )
    test = write_lines(tmp_path / "quiz.jsonl", items)
    outcome = curate("run", corpus, "--test", test, "--keep", 1, "--config", tiny, "--skip", "embeddings")
    dropped = curate.rows("""
        select source_id, stage, reason, task, split
        from documents join decisions using (doc_id) join contamination using (doc_id) where not selected""")
    flagged = ("13 words", "question", "chinese")
    assert sorted(dropped) == [(name, "contamination", "contaminated", "quiz", "test") for name in sorted(flagged)]
    assert "3 contaminated" in outcome.out


@pytest.mark.parametrize(
    ("item", "text"),
    [
        # FineWeb's rules drop the middle line, which joins the item's halves in the mix.
        (
            "Which river carries the most silt into the northern bay?",
            "Which river carries the most\nAdvert\nsilt into the northern bay?",
        ),
        # Masking turns the address into the item's.
        (
            "Which port does email@example.com use for its outgoing mail?",
            "Which port does mara@harbor.org use for its outgoing mail?",
        ),
        # FineWeb's rules drop the last line, which stays in the text that proxy models read.
        (
            "Which river carries the most silt into the northern bay?",
            "Which river carries the most silt into the\nnorthern bay?",
        ),
    ],
)
def test_both_the_edited_and_the_stored_text_are_searched(curate, tmp_path, item, text):
    corpus = write_lines(tmp_path / "a.jsonl", [{"text": f"{article(1)}\n{text}"}])
    test = write_lines(tmp_path / "quiz.jsonl", [{"text": item}])
    curate("run", corpus, "--test", test, "--rules", "fineweb", "--until", "contamination")
    assert curate.value("select contaminated from contamination")


def test_a_run_counts_the_items_that_it_cannot_search_for(curate, tmp_path):
    items = [{"text": "Too short"}, {"question": "Sum?", "answer": "4"}, {"text": QUESTION}, QUIZ]
    test = write_lines(tmp_path / "quiz.jsonl", items)
    outcome = curate("run", write_lines(tmp_path / "a.jsonl", pages(0, 2)), "--test", test, "--until", "contamination")
    assert "2 of 4 items" in outcome.err
    assert "2 of quiz" in outcome.err


def test_every_page_of_the_shared_faults_is_flagged(shared, curate):
    directory = shared / "faults/contamination"
    tests = ["--test", directory / "test.jsonl", "--test", directory / "short-items.jsonl"]
    curate("run", directory / "pages.jsonl", *tests, "--until", "contamination")
    assert curate.rows("select contaminated, count(*) from contamination group by 1") == [(True, 8)]


def test_under_one_in_a_thousand_real_pages_is_flagged(shared):
    files = [EvaluationFile(path.name, path, is_test=True) for path in (shared / "eval").iterdir()]
    texts = pl.read_parquet(shared / "crawl/snapshot-2")["text"]
    assert find_overlaps(build_item_index(read_items(files, InputSettings())), texts).count() < len(texts) / 1000
