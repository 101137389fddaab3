"""Changes to a text that leave its meaning."""

import string
from random import Random

from curation_platform.text.words import SYMBOL, segment

_SHARE = 0.05


def replace_characters(text: str, random: Random) -> str:
    """By others of the text, so that it stays in its script."""
    characters, alphabet = list(text), sorted({*filter(str.isalpha, text)})
    alphabet += string.ascii_lowercase * (len(alphabet) < 2)
    for at in _some(len(characters), random):
        characters[at] = random.choice([one for one in alphabet if one != characters[at]])
    return "".join(characters)


def drop_words(text: str, random: Random) -> str:
    tokens = segment(text)
    words = [
        (start, end) for start, end, kind in zip(tokens.start, tokens.end, tokens.kind, strict=True) if kind != SYMBOL
    ]
    for start, end in sorted((words[at] for at in _some(len(words), random)), reverse=True) if len(words) > 1 else ():
        text = text[:start] + text[end:].removeprefix(" ")
    return text


def change_case(text: str, random: Random) -> str:
    return text.swapcase()


def _some(count: int, random: Random) -> list[int]:
    return random.sample(range(count), max(1, round(_SHARE * count)))


TRANSFORMS = {"characters replaced": replace_characters, "words dropped": drop_words, "case changed": change_case}
