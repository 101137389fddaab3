"""Benchmarks by name, and the layouts of evaluation items."""

import re
from typing import Any, NamedTuple

# Name: (files that may steer selection, files that are only ever test text). Where the test labels are
# not public, results are reported on the validation split, so that is test text too.
BENCHMARKS = {
    "mmlu": ("cais/mmlu", ["all/dev-*", "all/validation-*"], ["all/test-*"]),
    "arc": ("allenai/ai2_arc", ["ARC-*/train-*", "ARC-*/validation-*"], ["ARC-*/test-*"]),
    "hellaswag": ("Rowan/hellaswag", ["data/train-*"], ["data/validation-*", "data/test-*"]),
    "piqa": ("baber/piqa", ["**/*train*"], ["**/*valid*", "**/*test*"]),
    "gsm8k": ("openai/gsm8k", ["main/train-*"], ["main/test-*"]),
}

_LABELS = re.compile(r"^\s*Question:\s*|\s*Answer:\s*$")


def benchmark_urls(name: str, test: bool) -> list[str]:
    repo, steering, held_out = BENCHMARKS[name]
    return [f"hf://datasets/{repo}/{pattern}" for pattern in (held_out if test else steering)]


class Question(NamedTuple):
    """A prompt and a continuation for each choice. An open question has one choice."""

    choices: list[tuple[str, str]]
    gold: int | None  # None if the answer is withheld.

    @property
    def answered(self) -> tuple[str, str]:
        """A part that is withheld is empty."""
        if self.gold is not None:
            return self.choices[self.gold]
        prompt, answer = (parts[0] if len(set(parts)) == 1 else "" for parts in zip(*self.choices, strict=True))
        return prompt, answer


def question_in(row: dict[str, Any]) -> Question | None:
    """From llm-foundry's layouts and the hub's."""
    match row:
        case {"query": str(query), "choices": list(choices), "gold": gold}:
            return _question([query], choices, gold)
        case {"context_options": list(options), "continuation": str(rest), "gold": gold}:
            return _question(options, [rest], gold)
        case {"context": str(context), "continuation": str(rest)}:
            return _question([context], [rest], 0)
        case {"question": str(question), "choices": list(choices), "answer": answer}:  # MMLU
            return _question([question], choices, answer)
        case {"question": str(question), "choices": {"text": list(texts), "label": list(labels)}, "answerKey": key}:
            return _question([question], texts, labels.index(key) if key in labels else None)  # ARC
        case {"ctx": str(context), "endings": list(endings)}:  # HellaSwag
            return _question([context], endings, row.get("label"))
        case {"goal": str(goal), "sol1": first, "sol2": second}:  # PIQA
            return _question([goal], [first, second], row.get("label"))
        case {"question": str(question), "answer": str(answer)}:  # GSM8K
            return _question([question], [answer], 0)
    return None


def bare_question(question: str) -> str:
    """As a page that leaks it would show it."""
    return _LABELS.sub("", question)


def _question(prompts: list[Any], answers: list[Any], gold: object) -> Question:
    choices = [(str(prompt), str(answer)) for prompt in prompts or [""] for answer in answers or [""]]
    return Question(choices, int(str(gold)) if str(gold).isdecimal() and int(str(gold)) < len(choices) else None)
