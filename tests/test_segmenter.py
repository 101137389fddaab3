from hypothesis import given
from hypothesis import strategies as st

from curation_platform.text.windows import spread_windows
from curation_platform.text.words import SYMBOL, segment


def list_words(text):
    tokens = segment(text)
    spans = zip(tokens.start, tokens.end, tokens.kind, strict=True)
    return [text[start:end] for start, end, kind in spans if kind != SYMBOL]


def test_words_keep_their_inner_punctuation_and_marks():
    assert list_words("Don't pay 3,000.50 (U.S.) re-use…") == ["Don't", "pay", "3,000.50", "U.S", "re", "use"]
    assert list_words("हिन्दी भाषा") == ["हिन्दी", "भाषा"]


def test_each_character_of_an_unspaced_script_is_a_word():
    assert list_words("用Python写") == ["用", "Python", "写"]


def test_hashes_ignore_case_but_not_accents():
    assert segment("Élan").hash == segment("éLAN").hash != segment("elan").hash


@given(st.text())
def test_tokens_cover_every_visible_character_once(text):
    tokens = segment(text)
    covered = "".join(text[start:end] for start, end in zip(tokens.start, tokens.end, strict=True))
    assert covered == "".join(c for c in text if not c.isspace() and c not in "\u200b\ufeff")


@given(st.text(min_size=1), st.integers(50, 200))
def test_windows_partition_a_text_that_fits(text, size):
    text *= 30
    assert "".join(spread_windows(text, size, max_windows=10_000)) == text
    assert len(spread_windows(text, size, max_windows=3)) <= 3
