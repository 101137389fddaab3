import textwrap

import pytest
from corpus import article
from test_clean import PROSE, get_reason

from curation_platform.clean.c4 import remove_dropped_lines

REPEATED_LINE = "This line of the page comes twice in it."


@pytest.mark.parametrize(
    ("added_line", "expected_reason"),
    [
        ("", None),
        ("Lorem Ipsum dolor sit amet.", "lorem_ipsum"),
        ("Write it as {name} in the file.", "curly_bracket"),
        ("Enable JavaScript to see {this} page.", None),
        ("{", None),
        (f"{REPEATED_LINE}\n{REPEATED_LINE}", "duplicate_line_characters"),
    ],
)
def test_added_line_gets_the_published_verdict(added_line, expected_reason):
    assert get_reason(f"{article(1, lines=12)}\n{added_line}", rules="fineweb") == expected_reason


def test_page_with_four_sentences_is_rejected():
    assert get_reason(PROSE["en"], rules="fineweb") == "few_sentences"


def test_books_keep_the_default_rules():
    book = "\n".join(f"THE RIVER\n{textwrap.fill(article(n), 28)}" for n in range(5))
    assert get_reason(book, "books", rules="fineweb") is None
    assert get_reason(book, "web", rules="fineweb") is not None


def test_c4_removes_menus_notices_and_citation_marks():
    page = "Home\n\n  Rivers rise in spring.[12]\nRead our Privacy Policy here.\n"
    page += "This site uses cookies today\nThey fall again later."
    assert remove_dropped_lines(page) == "Rivers rise in spring.\nThey fall again later."
