"""Evaluation items and their splits."""

import shutil

import pytest
from corpus import article, pages, write_lines

from curation_platform.errors import CurationError
from curation_platform.ingest.evaluation import EvaluationFile, convert_item_row, read_items
from curation_platform.ingest.fields import Fields, InputSettings

LAYOUTS = {
    "llm-foundry choices": {"query": "Q?\n", "choices": ["no", "yes"], "gold": 1},
    "llm-foundry schema": {"context_options": ["Q?", "R?"], "continuation": "yes", "gold": 0},
    "llm-foundry cloze": {"context": "Q?", "continuation": "yes"},
    "mmlu": {"question": "Q?", "subject": "s", "choices": ["no", "yes"], "answer": 1},
    "arc": {"question": "Q?", "choices": {"text": ["no", "yes"], "label": ["A", "B"]}, "answerKey": "B"},
    "hellaswag": {"ctx": "Q?", "endings": ["no", "yes"], "label": "1"},
    "piqa": {"goal": "Q?", "sol1": "no", "sol2": "yes", "label": 1},
    "gsm8k": {"question": "Q?", "answer": "yes"},
    "document": {"text": "Q? yes"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_item_is_its_question_and_right_answer(layout):
    assert convert_item_row(dict(LAYOUTS[layout]), Fields(InputSettings())).text == "Q? yes"


def test_a_withheld_label_names_no_answer():
    assert convert_item_row({**LAYOUTS["piqa"], "label": -1}, Fields(InputSettings())).text == "Q?"


def test_an_items_split_follows_its_text_alone_unless_it_is_named_test_text(tmp_path):
    def splits(numbers, tests=()):
        files = [
            EvaluationFile(name, write_lines(tmp_path / name, [{"text": article(n)} for n in part]), name == "b.jsonl")
            for name, part in (("a.jsonl", numbers), ("b.jsonl", tests))
        ]
        return dict(read_items(files, InputSettings()).select("text", "split").rows())

    few, many = splits(range(100)), splits(reversed(range(400)))
    assert few.items() <= many.items()
    counts = [list(many.values()).count(name) for name in ("target", "dev", "test")]
    assert counts == pytest.approx([200, 100, 100], abs=30)
    named = splits(range(100), tests=range(95, 105))
    assert {text for text, split in named.items() if split == "test"} == {article(n) for n in range(95, 105)}
    with pytest.raises(CurationError, match="too small"):
        splits(range(3))


@pytest.mark.parametrize("archive_format", [None, "zip", "gztar"])
def test_a_test_file_beside_other_splits_never_steers(curate, tmp_path, archive_format):
    write_lines(tmp_path / "evals/train.jsonl", pages(0, 60))
    write_lines(tmp_path / "evals/ARC-Easy-Test.jsonl", pages(100, 25))
    corpus = write_lines(tmp_path / "a.jsonl", pages(100, 25))
    target = tmp_path / "evals"
    if archive_format:
        target = shutil.make_archive(tmp_path / "bench", archive_format, target)
    curate("run", corpus, "--target", target, "--until", "contamination")
    assert curate.rows("select split, count(*) from contamination group by 1") == [("test", 25)]
