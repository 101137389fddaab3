"""The columns of `quality_signals` that are measured from a document's text, in the order of their computation."""

WORD_SIGNALS = (
    "words",
    "stop_words",
    "words_and_symbols",
    "mean_word_length",
    "letter_word_share",
    "unspaced_share",
    "hashes_per_word",
    "ellipses_per_word",
    "code_symbols_per_word",
    "letter_token_share",
)
LINE_SIGNALS = (
    "bullet_line_share",
    "ellipsis_line_share",
    "punctuated_line_share",
    "short_line_share",
    "repeated_line_share",
    "repeated_line_characters",
    "repeated_paragraph_share",
    "repeated_paragraph_characters",
    "blank_line_share",
)
GRAM_SIGNALS = (
    *(f"top_{size}gram_characters" for size in range(2, 5)),
    *(f"repeated_{size}gram_characters" for size in range(5, 11)),
)
C4_SIGNALS = (
    "c4_lorem_ipsum_lines",
    "c4_curly_bracket_lines",
    "c4_sentences",
    "c4_punctuated_line_share",
    "c4_short_line_share",
    "c4_repeated_line_characters",
    "c4_newlines_per_token",
)
PROSE_SIGNALS = (
    "prose_word_share",
    "repeated_word_share",
    "teaser_word_share",
    "operators_per_word",
    "passage_words",
)
VOCABULARY_SIGNALS = ("consonant_share", "top_word_share")
ENCODING_SIGNALS = ("control_character_share", "encoded_data_share", "garbled_characters")
SIGNALS = (
    WORD_SIGNALS + LINE_SIGNALS + GRAM_SIGNALS + C4_SIGNALS + PROSE_SIGNALS + VOCABULARY_SIGNALS + ENCODING_SIGNALS
)
INTEGER_SIGNALS = ("words", "stop_words", "words_and_symbols", "c4_sentences", "passage_words", "garbled_characters")
