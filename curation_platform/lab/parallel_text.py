"""A user's texts with their translations."""

from collections import Counter, defaultdict
from pathlib import Path

from curation_platform.errors import CurationError
from curation_platform.lab.user_tables import get_required_cells, normalize_name, read_rows

LEAST_PAIRS = 8


def read_parallel(path: Path, encoding: str | None = None) -> dict[str, list[tuple[str, str]]]:
    """Texts with their translations, by the language translated into.

    A row is `text` and `translation`; or `group`, `language` and `text`; or a `translation` with a text for each
    language. The originals are in English, or else in the commonest language.
    """
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    pairs: dict[str, dict[str, str]] = defaultdict(dict)
    for where, row in read_rows(path, ("text", "translation", "group", "language"), encoding):
        if isinstance(by_language := row.get("translation"), dict):
            groups[where] = {
                normalize_name(name): one for name, one in by_language.items() if isinstance(one, str) and one.strip()
            }
        elif "translation" in row or "group" not in row:
            text, translation = get_required_cells(where, row, ("text", "translation"))
            pairs[normalize_name(str(row.get("language") or "")) or "another language"].setdefault(text, translation)
        else:
            group, language, text = get_required_cells(where, row, ("group", "language", "text"))
            if groups[normalize_name(group)].setdefault(normalize_name(language), text) != text:
                raise CurationError(f"{where}: the group {group} has a text in {language} already")
    counts = Counter(language for own in groups.values() for language in own)
    first = max(counts, key=lambda language: (language in ("en", "eng", "english"), counts[language]), default="")
    for own in (own for own in groups.values() if first in own):
        for language in own.keys() - {first}:
            pairs[language].setdefault(own[first], own[language])
    if not (found := {name: sorted(own.items()) for name, own in sorted(pairs.items()) if len(own) >= LEAST_PAIRS}):
        raise CurationError(f"{path} needs {LEAST_PAIRS} texts with a translation into one language")
    return found
