"""Text as rows of token ids."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from curation_platform.text.windows import spread_windows

# Id 0 starts a document and pads a window. It stands for no bytes, and no text encodes to it.
BOUNDARY = 0
Ids = NDArray[np.int32]
_BYTES_A_TOKEN = 3


class Reading(NamedTuple):
    """What a model reads of some texts."""

    rows: Ids
    owners: NDArray[np.intp]  # The text of each row.
    sizes: NDArray[np.int64]  # The bytes that are read of each text.


class Tokenizing(ABC):
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def encode(self, texts: Sequence[str]) -> list[Ids]:
        # One at a time: the tokenizer's own form of a text is far larger than its ids.
        encoded = (self._tokenizer.encode_batch_fast([text], add_special_tokens=False)[0] for text in texts)
        return [np.array(one.ids, np.int32) + 1 for one in encoded]

    @abstractmethod
    def opening(self, text: str, context: int) -> tuple[Ids, int]:
        """The first `context` tokens, and the bytes that they spell."""

    def read(self, texts: Sequence[str], context: int, windows: int | Literal["all"]) -> Reading:
        """Rows of the boundary, up to `context` tokens and padding: over all of each text, or spread through it."""
        parts: list[tuple[int, Ids]] = []
        sizes = np.zeros(len(texts), np.int64)
        for at, text in enumerate(texts):
            if windows == "all":
                (ids,) = self.encode([text])
                parts += ((at, ids[start : start + context]) for start in range(0, len(ids), context))
                sizes[at] = len(text.encode())
                continue
            for window in spread_windows(text, context * _BYTES_A_TOKEN, windows):
                ids, size = self.opening(window, context)
                parts.append((at, ids))
                sizes[at] += size
        rows = np.full((len(parts), context + 1), BOUNDARY, np.int32)
        for row, (_, ids) in zip(rows, parts, strict=True):
            row[1 : len(ids) + 1] = ids
        return Reading(rows, np.array([at for at, _ in parts], np.intp), sizes)


class PublishedVocabulary(Tokenizing):
    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__(tokenizer)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # A page that quotes `<|endoftext|>` does not end there.

    def opening(self, text: str, context: int) -> tuple[Ids, int]:
        encoded = self._tokenizer.encode(text, add_special_tokens=False)
        read = text if len(encoded) <= context else text[: encoded.offsets[context - 1][1]]
        return np.array(encoded.ids[:context], np.int32) + 1, len(read.encode())


class Vocabulary(Tokenizing):
    """The small byte-level tokenizer that the models trained here share."""

    def __init__(self, definition: str) -> None:
        super().__init__(Tokenizer.from_str(definition))
        self.definition = definition
        self.size: int = self._tokenizer.get_vocab_size() + 1
        # A byte-level token is spelled with one character a byte.
        self.token_bytes = np.zeros(self.size, np.int64)
        for token, index in self._tokenizer.get_vocab().items():
            self.token_bytes[index + 1] = len(token)

    @classmethod
    def train(cls, texts: Iterable[str], size: int) -> Vocabulary:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(vocab_size=size - 1, initial_alphabet=alphabet, show_progress=False)
        tokenizer.train_from_iterator(texts, trainer)
        return cls(tokenizer.to_str())

    def opening(self, text: str, context: int) -> tuple[Ids, int]:
        ids = self.encode([text])[0][:context]
        return ids, int(self.token_bytes[ids].sum())

    def decode(self, ids: Ids) -> str:
        tokens = [self._tokenizer.id_to_token(index - 1) or "" for index in ids.tolist() if index != BOUNDARY]
        return str(decoders.ByteLevel().decode(tokens))


def pack(documents: Iterable[Ids], context: int) -> Ids:
    """Documents end to end, in rows of `context` + 1 that overlap by one, so each token is predicted once."""
    boundary = np.array([BOUNDARY], np.int32)
    stream = np.concatenate([boundary, *(part for ids in documents for part in (ids, boundary))])
    rows = max(1, -(-(len(stream) - 1) // context))
    stream = np.pad(stream, (0, rows * context + 1 - len(stream)), constant_values=BOUNDARY)
    return np.lib.stride_tricks.sliding_window_view(stream, context + 1)[::context].copy()
