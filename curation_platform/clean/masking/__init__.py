"""Replace personal data and secrets with placeholders. docs/reference/masking.md gives the rules."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import polars as pl

from curation_platform.clean.masking import cards, credentials, emails, ip_addresses, phones, tokens
from curation_platform.clean.masking.detector import Detector, Replacement, Span

# Of two replacements with the same span, the earlier detector's applies.
_COMMON_DETECTORS = (
    credentials.PRIVATE_KEYS,
    credentials.URL_SECRETS,
    tokens.TOKENS,
    tokens.SYMBOLIC_SECRETS,
    cards.CARDS,
    phones.PHONES,
    phones.FULL_WIDTH_PHONES,
)
_DETECTORS = (*_COMMON_DETECTORS, emails.EMAILS, ip_addresses.IP_ADDRESSES)
_STRICT_DETECTORS = (*_COMMON_DETECTORS, emails.STRICT_EMAILS, ip_addresses.STRICT_IP_ADDRESSES)
_MAX_PASSES = 4
# Matches a part of every placeholder.
PLACEHOLDER_PATTERN = r"(?i)example\.com|192\.0\.2\.1|2001:db8|555\W?0100|0000\W?0000|REDACTED"


def mask_column(column: pl.Series, strict: bool = False) -> pl.Series:
    """Mask each string of `column`. Nulls stay null.

    With `strict`, anything that has the form of an email or public IP address is masked, whatever its context. That
    suits logs and metadata, where a value can be truncated and has no sentence around it.
    """
    pending = column.cast(pl.String)
    result, row_indices = pending.clone(), pl.int_range(len(column), eager=True)
    # A placeholder changes the context of its neighbors, so changed rows are masked again until they are stable.
    for _ in range(_MAX_PASSES):
        if not (changed := _mask_rows(pending, _STRICT_DETECTORS if strict else _DETECTORS)):
            break
        row_indices, pending = row_indices.gather(list(changed)), pl.Series(list(changed.values()), dtype=pl.String)
        result.scatter(row_indices, pending)
    return result


def mask_text(text: str, strict: bool = False) -> str:
    """Mask one string, as `mask_column` does."""
    return _mask_strings([text], strict)[0]


def mask_metadata(value: Any) -> Any:
    """Strictly mask every string in the JSON-like `value`, dictionary keys included."""
    strings: dict[str, str] = {}
    _map_strings(value, lambda string: strings.setdefault(string, string))
    return _map_strings(value, dict(zip(strings, _mask_strings(list(strings), strict=True), strict=True)).__getitem__)


def _map_strings(value: Any, function: Callable[[str], str]) -> Any:
    match value:
        case str():
            return function(value)
        case Mapping():
            return {_map_strings(key, function): _map_strings(item, function) for key, item in value.items()}
        case list() | tuple():
            return [_map_strings(item, function) for item in value]
    return value


def _mask_strings(strings: list[str], strict: bool) -> list[str]:
    """A lone surrogate, which a file name can have and Polars refuses, is escaped."""
    escaped = [string.encode(errors="backslashreplace").decode() for string in strings]
    return mask_column(pl.Series(escaped, dtype=pl.String), strict).to_list()


def _mask_rows(column: pl.Series, detectors: tuple[Detector, ...]) -> dict[int, str]:
    """Return the masked text of each row of `column` that changes, by row index."""
    candidate_columns = (
        pl.col("text").str.extract_all(detector.candidate_pattern).alias(str(index))
        for index, detector in enumerate(detectors)
    )
    rows = column.to_frame("text").with_row_index().with_columns(candidate_columns)
    has_candidates = pl.any_horizontal(pl.exclude("index", "text").list.len() > 0)
    changed = {}
    for index, text, *candidates_by_detector in rows.filter(has_candidates).iter_rows(buffer_size=64):
        replacements = [
            replacement
            for detector, candidates in zip(detectors, candidates_by_detector, strict=True)
            if candidates
            for replacement in detector.find_replacements(text, list(_locate_candidates(text, candidates)))
        ]
        if replacements and (masked := _apply_replacements(text, replacements)) != text:
            changed[index] = masked
    return changed


def _locate_candidates(text: str, candidates: list[str]) -> Iterator[Span]:
    end = 0
    for candidate in candidates:
        start = text.index(candidate, end)
        end = start + len(candidate)
        yield start, end


def _apply_replacements(text: str, replacements: list[Replacement]) -> str:
    """Of overlapping replacements, the one that starts first applies, and then the longest."""
    pieces, position = [], 0
    for start, end, placeholder in sorted(replacements, key=lambda item: (item.start, -item.end)):
        if start >= position:
            pieces += [text[position:start], placeholder]
            position = end
    return "".join([*pieces, text[position:]])
