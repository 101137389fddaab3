"""Prepare a Hugging Face tokenizer for writing a corpus: find its markers, and put them out of reach of text."""

import json
import uuid
from collections.abc import Collection
from typing import Any, NamedTuple

from tokenizers import Tokenizer
from tokenizers.pre_tokenizers import ByteLevel

from curation_platform.errors import CurationError, first_line
from curation_platform.models.hub import Pretrained

# Llama 3's and Qwen's patterns, which differ in how many digits they keep together.
_KNOWN_SPLITS = [
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    + digits
    + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in ("{1,3}", "")
]


class Markers(NamedTuple):
    bos: tuple[int, ...]  # What the tokenizer itself puts before a text.
    eos: int


def read_tokenizer(model: Pretrained) -> Tokenizer:
    """Without the truncation, padding or dropout that it may have been saved with."""
    if (file := model.file("tokenizer.json")) is None:
        tokenizer = _converted(model)
    else:
        try:
            tokenizer = Tokenizer.from_file(str(file))
        except Exception as error:  # The library raises no narrower type.
            raise CurationError(f"cannot load {file}: {first_line(error)}") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    if getattr(tokenizer.model, "dropout", None):
        tokenizer.model.dropout = None
    return tokenizer


def _converted(model: Pretrained) -> Tokenizer:
    from curation_platform.models.loading import load_tokenizer

    fault = f"{model.name} has no tokenizer.json, and no files that transformers can make one from"
    try:
        tokenizer: Tokenizer = load_tokenizer(model).backend_tokenizer
    except (CurationError, AttributeError, ImportError) as error:
        raise CurationError(fault) from error
    # With no vocabulary files, transformers makes up a tokenizer that has only special tokens.
    if tokenizer.get_vocab_size() <= len(tokenizer.get_added_tokens_decoder()) + 1:
        raise CurationError(fault)
    return tokenizer


def find_markers(model: Pretrained, tokenizer: Tokenizer, eos_token: str | None) -> Markers:
    """The end of text is the token given, else the one that the model declares, else the one that it appends."""
    probe = tokenizer.encode("a")
    inside = [at for at, special in enumerate(probe.special_tokens_mask) if not special] or [0]
    before, after = probe.ids[: inside[0]], probe.ids[inside[-1] + 1 :]
    if eos_token is None:
        eos = next((found for found in (*_declared_eos(model, tokenizer), *after) if found is not None), None)
    else:
        added = {token.content: number for number, token in tokenizer.get_added_tokens_decoder().items()}
        if (eos := added.get(eos_token)) is None:
            known = ", ".join(sorted(added)[:8]) or "none"
            raise CurationError(f"{eos_token} is not a special token of {model.name}; it has {known}")
    if eos is None:
        raise CurationError(f"{model.name} has no end-of-text token; name one of its special tokens with --eos-token")
    return Markers(tuple(before), eos)


def _declared_eos(model: Pretrained, tokenizer: Tokenizer) -> list[int | None]:
    def declared(name: str, key: str) -> Any:
        try:
            return json.loads(file.read_bytes()).get(key) if (file := model.file(name)) else None
        except ValueError as error:
            raise CurationError(f"cannot read {name} of {model.name}: {first_line(error)}") from error

    names = [declared(name, "eos_token") for name in ("tokenizer_config.json", "special_tokens_map.json")]
    found = [tokenizer.token_to_id(name["content"] if isinstance(name, dict) else name) for name in names if name]
    numbers = declared("config.json", "eos_token_id")
    numbers = numbers if isinstance(numbers, list) else [numbers]
    return found + [number for number in numbers if number in tokenizer.get_added_tokens_decoder()]


def is_common_bpe(tokenizer: Tokenizer) -> bool:
    """Whether it is a byte-level BPE with GPT-2's pattern or a known one, which leaves the text as it is."""
    spec = json.loads(tokenizer.to_str())
    model, ordinary = spec["model"], [token for token in spec["added_tokens"] if not token["special"]]
    first = spec["pre_tokenizer"] or {"type": None}
    steps = [step for step in first.get("pretokenizers", [first]) if step["type"] != "Digits"]
    split = [step["type"] for step in steps] == ["Split", "ByteLevel"]
    if split and steps[0]["pattern"].get("Regex") in _KNOWN_SPLITS:
        known = steps[0]["behavior"] == "Isolated"
    else:
        known = len(steps) == 1 and steps[0]["type"] == "ByteLevel" and steps[0]["use_regex"]
    untouched = spec["normalizer"] in (None, {"type": "NFC"}, {"type": "Sequence", "normalizers": []})
    strips = any(token["lstrip"] or token["rstrip"] or token["single_word"] for token in ordinary)
    is_bpe = model["type"] == "BPE" and not (model["continuing_subword_prefix"] or model["end_of_word_suffix"])
    has_every_byte = is_bpe and model["vocab"].keys() >= set(ByteLevel.alphabet())
    return bool(has_every_byte and known and not steps[-1]["add_prefix_space"] and untouched and not strips)


def for_plain_text(saved: bytes, marks: Collection[int]) -> Tokenizer:
    """The tokenizer with its special tokens, and those of `marks`, renamed to what no text holds. Ids stay.

    The library's `encode_special_tokens` is not enough: a Unigram model, such as T5's, has `</s>` as a piece too.
    """
    spec, suffix = json.loads(saved), uuid.uuid4().hex
    model = spec["model"]
    pieces = model["vocab"]
    numbered = pieces.items() if isinstance(pieces, dict) else ((piece, at) for at, (piece, _) in enumerate(pieces))
    reserved = {piece for piece, number in numbered if number in marks}
    reserved |= {token["content"] for token in spec["added_tokens"] if token["special"] or token["id"] in marks}

    def renamed(piece: str) -> str:
        return piece + suffix if piece in reserved else piece

    for token in spec["added_tokens"]:
        token["content"] = renamed(token["content"])
    if isinstance(pieces, dict):
        model["vocab"] = {renamed(piece): number for piece, number in pieces.items()}
        model["unk_token"] = renamed(model["unk_token"])
    else:
        model["vocab"] = [(renamed(piece), score) for piece, score in pieces]
    if "merges" in model:
        model["merges"] = [pair for pair in model["merges"] if reserved.isdisjoint((*pair, "".join(pair)))]
    return Tokenizer.from_str(json.dumps(spec))
