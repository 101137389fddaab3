"""Evaluation items as text, split three ways."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import polars as pl

from curation_platform.errors import CurationError
from curation_platform.hashing import unit_hash
from curation_platform.ingest.benchmarks import Question, bare_question, question_in
from curation_platform.ingest.chunks import read_records
from curation_platform.ingest.fields import Fields, InputSettings
from curation_platform.ingest.records import Document, Reject

MIN_SPLIT_BYTES = 2_000
_HUB_TEST_SPLIT = re.compile(r"test-\d+-of-\d+")
_TEST_WORD = re.compile(r"(?<![a-z])test(?![a-z])", re.I)
# Null unless the item is multiple-choice, and its answer is known.
CHOICE_COLUMNS: dict[str, pl.DataType] = {
    "prompts": pl.List(pl.String),
    "answers": pl.List(pl.String),
    "gold": pl.Int64(),
}
# What decontamination searches for. All but `passages` are null for a plain document.
SEARCH_COLUMNS: dict[str, pl.DataType] = {
    "passages": pl.List(pl.String),
    "question": pl.String(),
    "choices": pl.List(pl.String),
    "answer_index": pl.Int64(),
}
_COLUMNS = {**dict.fromkeys(("task", "split", "text"), pl.String()), **SEARCH_COLUMNS, **CHOICE_COLUMNS}


class EvaluationFile(NamedTuple):
    task: str
    path: Path
    is_test: bool
    is_apart: bool = False  # Test text that is no split of a target.


def convert_item_row(row: dict[str, Any], fields: Fields) -> Document | Reject:
    """A question with its right answer, or else a plain document."""
    if (question := question_in(row)) is None:
        return fields.to_document(row)
    prompt, answer = question.answered
    return Document(f"{prompt.rstrip()} {answer}".rstrip(), metadata={"question": question})


def read_documents(path: Path, settings: InputSettings) -> Iterator[tuple[str, Document]]:
    """Yield each item of `path`, with the name of the archive member that holds it, or else an empty name."""
    for location, item in read_records(path, settings, partial(convert_item_row, fields=Fields(settings))):
        if isinstance(item, Document):
            yield location.removeprefix(str(path)).rpartition(", record ")[0], item
        elif isinstance(item, Reject) and item.unreadable:
            raise CurationError(f"{location}: {item.detail or item.reason}")


def find_test_names(names: Collection[str]) -> set[str]:
    """Return the relative paths among `names` that are test splits.

    `test.jsonl` beside `train.jsonl` is one. Alone, it is what the user chose as the target.
    """
    candidates = {name for name in names if _TEST_WORD.search(name)}
    if candidates != set(names):
        return candidates
    return {name for name in names if _HUB_TEST_SPLIT.match(PurePosixPath(name).name)}


def read_items(files: Sequence[EvaluationFile], settings: InputSettings) -> pl.DataFrame:
    """Return the columns of `_COLUMNS`, in an order that is random but fixed by the texts."""
    records: list[tuple[EvaluationFile, Document]] = []
    for file in files:
        members = list(read_documents(file.path, settings))
        test_names = find_test_names({name for name, _ in members})
        records += [(file._replace(is_test=True) if name in test_names else file, item) for name, item in members]
    items: dict[str, tuple[str, bool, Question | None]] = {}
    # Test items come first, so that an item that is also elsewhere is test text only.
    for file, item in sorted(records, key=lambda record: (not record[0].is_test, record[0].task)):
        question = item.metadata.get("question")
        items.setdefault(item.text, (file.task, file.is_test, question if isinstance(question, Question) else None))
    has_own_test = any(file.is_test and not file.is_apart for file, _ in records)
    named_test = any(is_test for _, is_test, _ in items.values())
    # Naming other test text must change no score, so the quarter that it replaces steers nothing.
    last_quarter = "target" if has_own_test else "unused" if named_test else "test"
    rows = [
        (
            task,
            "test" if is_test else _assign_split(text, last_quarter),
            text,
            *_get_search_fields(text, question),
            *_get_choice_fields(question),
        )
        for text, (task, is_test, question) in sorted(items.items(), key=lambda item: unit_hash(item[0], seed=1))
    ]
    frame = pl.DataFrame(rows, _COLUMNS, orient="row")
    for split in ("target", "dev") if (frame["split"] != "test").any() or not named_test else ():
        size = frame.filter(split=split)["text"].str.len_bytes().sum()
        if size < MIN_SPLIT_BYTES:
            raise CurationError(
                f"the target text is too small: its {split} split has {size} bytes of the {MIN_SPLIT_BYTES} "
                f"needed; give at least 40 items and {8 * MIN_SPLIT_BYTES} bytes"
            )
    return frame


def _get_search_fields(text: str, question: Question | None) -> tuple[Any, ...]:
    """Return the values of `SEARCH_COLUMNS`."""
    if question is None:
        return [text], None, None, None
    prompts, answers = zip(*question.choices, strict=True)
    prompt, answer = question.answered
    passages = [f"{bare_question(prompt)} {answer}"]
    if len(set(prompts)) > 1:
        # The choice is inside the sentence. A page shows the sentence with a blank, or with any of the choices.
        columns = zip(*map(str.split, prompts), strict=False)
        stem = " ".join(words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns))
        passages += [f"{option} {answers[0]}" for option in (stem, *prompts) if option != prompt]
    return passages, bare_question(prompt), list(answers), question.gold


def _get_choice_fields(question: Question | None) -> tuple[Any, ...]:
    """Return the values of `CHOICE_COLUMNS`."""
    if question is None or question.gold is None or len(question.choices) < 2:
        return None, None, None
    return *map(list, zip(*question.choices, strict=True)), question.gold


def _assign_split(text: str, last_quarter: str) -> str:
    # The run's seed plays no part, so that it cannot move a test item into the target.
    draw = unit_hash(text, seed=0)
    return "target" if draw < 0.5 else "dev" if draw < 0.75 else last_quarter
