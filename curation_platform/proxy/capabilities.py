"""Which capability a task tests, by its name."""

import re

_NAMES = {
    "knowledge": "mmlu|arc|jeopardy|trivia_?qa|wikidata|sciq|natural_?questions|nq",
    "commonsense": "piqa|siqa|social_?iqa|copa|openbook_?qa|commonsense_?qa|strange_stories|strategy_?qa",
    "language": "lambada|hellaswag|winograd|winogrande|wsc|blimp|language_identification|conlang_translation",
    "symbolic": "dyck|operators|gsm8k|math|math_?qa|arithmetic|svamp|aqua|logi_?qa|cs_algorithms|repeat_copy_logic",
}


def capability_of(task: str, given: dict[str, str]) -> str:
    name = task.rpartition("/")[2]
    if own := given.get(task) or given.get(name):
        return own
    matches = (group for group, names in _NAMES.items() if re.search(f"(?<![a-z])({names})(?![a-z])", name.lower()))
    return next(matches, "other")
