"""The cleaning rules: verdicts derived from stored signals, so that a new limit costs only a query."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import polars as pl
from pydantic import Field, field_validator

from curation_platform.section import Section

_ALL = pl.lit(True)
_WEB = pl.col("kind") == "web"
_SYNTHETIC = pl.col("kind") == "synthetic"
_NOT_CODE = pl.col("kind") != "code"
# Code and mathematics are not made of sentences, and books and papers are trusted to be text.
_WEB_TEXT = _WEB & (pl.col("operators_per_word") < 0.1)
# The text that the limits of Gopher and FineWeb suit. Where a word is one character, a repeated 5-gram is only a name.
_PROSE = (_WEB | _SYNTHETIC) & (pl.col("code_symbols_per_word") < 0.1)
_SPACED_PROSE = _PROSE & (pl.col("unspaced_share") < 0.2)
_ENGLISH_WEB_PROSE = _SPACED_PROSE & _WEB & (pl.col("language") == "en")
# A short text repeats its subject, and an article such as Tok Pisin's "long" can be a fifth of an unknown language.
_HAS_KEYWORD = (pl.col("words") >= 100) & ((pl.col("language") != "unknown") | (pl.col("top_word_share") > 0.2))
_GARBLED_PER_WORD = (pl.col("garbled_characters") / pl.col("words").clip(1)).alias("garbled_characters per word")


class Rule(NamedTuple):
    """Rejects a document in `scope` whose `signal` is below or above `limit`."""

    signal: str | pl.Expr
    rejects: Literal["below", "above"]
    limit: float
    scope: pl.Expr = _ALL
    # The part of `scope` where the rule applies although `clean.limits` does not name it. None makes it optional.
    default_scope: pl.Expr | None = _ALL

    @property
    def value(self) -> pl.Expr:
        return pl.col(self.signal) if isinstance(self.signal, str) else self.signal


def _create_gram_rules(scope: pl.Expr = _ALL, default_scope: pl.Expr = _ALL) -> dict[str, Rule]:
    top_limits = {2: 0.20, 3: 0.18, 4: 0.16}
    repeated_limits = {5: 0.15, 6: 0.14, 7: 0.13, 8: 0.12, 9: 0.11, 10: 0.10}
    return {
        f"top_{size}gram": Rule(f"top_{size}gram_characters", "above", limit, scope, default_scope)
        for size, limit in top_limits.items()
    } | {
        f"repeated_{size}grams": Rule(f"repeated_{size}gram_characters", "above", limit, scope, default_scope)
        for size, limit in repeated_limits.items()
    }


DEFAULT_RULES = {
    "binary_data": Rule("control_character_share", "above", 0.02),
    "encoded_data": Rule("encoded_data_share", "above", 0.5),
    "mojibake": Rule(_GARBLED_PER_WORD, "above", 0.005, pl.col("garbled_characters") >= 2),
    "too_short": Rule("words", "below", 50, _NOT_CODE & ~_SYNTHETIC),
    "mostly_repeated": Rule("repeated_10gram_characters", "above", 0.6, _NOT_CODE),
    "gibberish": Rule("consonant_share", "above", 0.68, _WEB_TEXT),
    "listing": Rule("prose_word_share", "below", 0.15, _WEB_TEXT),
    "little_prose": Rule("prose_word_share", "below", 0.45, _WEB_TEXT & (pl.col("passage_words") < 120)),
    "keyword_stuffing": Rule("top_word_share", "above", 0.12, _WEB_TEXT & _HAS_KEYWORD),
    "teasers": Rule("teaser_word_share", "above", 0.85, _WEB_TEXT),
    "ellipses": Rule("ellipses_per_word", "above", 0.1, _PROSE),
    "short_words": Rule("mean_word_length", "below", 3, _ENGLISH_WEB_PROSE),
    "long_words": Rule("mean_word_length", "above", 10, _ENGLISH_WEB_PROSE),
    "few_stop_words": Rule("stop_words", "below", 2, _ENGLISH_WEB_PROSE),
    # A generator that loops repeats whole phrases. On the web, so do quoted replies, statutes and reference manuals.
    **_create_gram_rules(_SPACED_PROSE, default_scope=_SYNTHETIC),
    "hashes": Rule("hashes_per_word", "above", 0.1, _PROSE, None),
    "few_letter_words": Rule("letter_word_share", "below", 0.8, _ENGLISH_WEB_PROSE, None),
    "repeated_lines": Rule("repeated_line_share", "above", 0.3, _PROSE, None),
    "repeated_line_characters": Rule("repeated_line_characters", "above", 0.2, _PROSE, None),
    "bullet_lines": Rule("bullet_line_share", "above", 0.9, _PROSE, None),
    "ellipsis_lines": Rule("ellipsis_line_share", "above", 0.3, _PROSE, None),
    "unpunctuated_lines": Rule("punctuated_line_share", "below", 0.12, _ENGLISH_WEB_PROSE, None),
    "short_lines": Rule("short_line_share", "above", 0.67, _ENGLISH_WEB_PROSE, None),
}

# As published, punctuation counts among the words and blank lines among the lines.
_WORDS_PER_TOKEN = pl.col("words") / pl.col("words_and_symbols").clip(1)
_NON_BLANK_LINE_SHARE = 1 - pl.col("blank_line_share")
FINEWEB_RULES = {
    "repeated_paragraphs": Rule("repeated_paragraph_share", "above", 0.3),
    "repeated_paragraph_characters": Rule("repeated_paragraph_characters", "above", 0.2),
    "repeated_lines": Rule("repeated_line_share", "above", 0.3),
    "repeated_line_characters": Rule("repeated_line_characters", "above", 0.2),
    **_create_gram_rules(),
    "too_short": Rule("words", "below", 50),
    "too_long": Rule("words", "above", 100_000),
    "short_words": Rule("mean_word_length", "below", 3),
    "long_words": Rule("mean_word_length", "above", 10),
    "hashes": Rule(pl.col("hashes_per_word") * _WORDS_PER_TOKEN, "above", 0.1),
    "ellipses": Rule(pl.col("ellipses_per_word") * _WORDS_PER_TOKEN, "above", 0.1),
    "bullet_lines": Rule(pl.col("bullet_line_share") * _NON_BLANK_LINE_SHARE, "above", 0.9),
    "ellipsis_lines": Rule(pl.col("ellipsis_line_share") * _NON_BLANK_LINE_SHARE, "above", 0.3),
    "few_letter_words": Rule("letter_token_share", "below", 0.8),
    "few_stop_words": Rule("stop_words", "below", 2),
    "lorem_ipsum": Rule("c4_lorem_ipsum_lines", "above", 0),
    "curly_bracket": Rule("c4_curly_bracket_lines", "above", 0),
    "few_sentences": Rule("c4_sentences", "below", 5),
    "unpunctuated_lines": Rule("c4_punctuated_line_share", "below", 0.12),
    "short_lines": Rule("c4_short_line_share", "above", 0.67),
    "duplicate_line_characters": Rule("c4_repeated_line_characters", "above", 0.01),
    "many_newlines": Rule("c4_newlines_per_token", "above", 0.3),
}
# FineWeb's rules are for web pages, so other sources keep the default rules.
_RULE_SETS = {
    "default": [(DEFAULT_RULES, _ALL)],
    "fineweb": [(FINEWEB_RULES, _WEB), (DEFAULT_RULES, ~_WEB)],
    "none": [],
}


class CleanSettings(Section):
    rules: Literal["default", "fineweb", "none"] = "default"
    limits: dict[str, float] = Field(default_factory=dict)
    languages: tuple[str, ...] = ()
    min_language_score: float = Field(default=0.0, ge=0, le=1)
    block: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    mask: bool = True

    @field_validator("limits")
    @classmethod
    def _validate_rule_names(cls, limits: dict[str, float]) -> dict[str, float]:
        rule_names = DEFAULT_RULES | FINEWEB_RULES
        if unknown_names := sorted(limits.keys() - rule_names.keys()):
            raise ValueError(f"{unknown_names[0]} is not a rule; the rules are {', '.join(rule_names)}")
        return limits


def apply_rules(signals: pl.DataFrame, settings: CleanSettings) -> pl.DataFrame:
    """Add `reason`, the first list or rule that a document fails, and `passed`.

    `signals` has the columns of `compute_signals`, and `kind`, `blocked` and `allowed`.
    """
    first_reason = pl.coalesce(pl.when(fails).then(pl.lit(reason)) for reason, fails in _iterate_failures(settings))
    return signals.with_columns(reason=first_reason).with_columns(passed=pl.col("reason").is_null())


def describe_failure(verdict: pl.DataFrame, settings: CleanSettings) -> str:
    """State the value and the limit for `verdict`, one row that `apply_rules` rejected by its language or by a rule."""
    row = verdict.row(0, named=True)
    if (reason := row["reason"]) == "language":
        description = f"its language is {row['language']}, and clean.languages is {','.join(settings.languages)}"
        if row["language"] == "unknown":
            description += f" (predicted_language is {row['predicted_language']} at {row['language_score']:.2f})"
        return description
    if reason == "language_score":
        return f"language_score is {row[reason]:.3g}, below the limit of {settings.min_language_score:g}"
    rule = (FINEWEB_RULES if settings.rules == "fineweb" and row["kind"] == "web" else DEFAULT_RULES)[reason]
    (value,) = verdict.select(rule.value)
    return f"{value.name} is {value[0]:.4g}, {rule.rejects} the limit of {settings.limits.get(reason, rule.limit):g}"


def _iterate_failures(settings: CleanSettings) -> Iterator[tuple[str, pl.Expr]]:
    """Yield each reason with the condition under which a document fails it, in order of precedence."""
    yield "blocked_url", pl.col("blocked")
    yield "url_not_allowed", ~pl.col("allowed")
    if settings.languages:
        is_requested = pl.col("language").is_in(settings.languages)
        if settings.min_language_score:  # It replaces the built-in test of confidence.
            is_requested |= pl.col("predicted_language").is_in(settings.languages)
        yield "language", _NOT_CODE & ~is_requested
    yield "language_score", _NOT_CODE & (pl.col("language_score") < settings.min_language_score)
    for rules, rule_set_scope in _RULE_SETS[settings.rules]:
        for reason, rule in rules.items():
            enabled_scope = _ALL if reason in settings.limits else rule.default_scope
            if enabled_scope is not None:
                limit = settings.limits.get(reason, rule.limit)
                is_outside = rule.value < limit if rule.rejects == "below" else rule.value > limit
                yield reason, rule_set_scope & rule.scope & enabled_scope & is_outside
