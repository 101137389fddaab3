"""The results file of lm-evaluation-harness, as one loss."""

import json
import math
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from curation_platform.errors import CurationError, first_line
from curation_platform.ingest.discovery import list_files

_ACCURACIES = ("acc_norm", "acc", "exact_match", "f1", "pass@1", "pass_at_1", "prompt_level_strict_acc")


class Results(NamedTuple):
    loss: float  # 1 − the tasks' mean accuracy; or, where no task has one, their mean bits per byte.
    metrics: dict[str, float]  # What went into it, as in "arc_easy/acc_norm,none".
    ignored: list[str]  # Tasks.


def read_results(location: str) -> Results:
    """A group, such as MMLU, counts once."""
    files = [file.path for file in list_files(location)]
    files = [path for path in files if len(files) == 1 or path.match("results*.json")]
    if len(files) != 1:
        raise CurationError(f"{location} holds {len(files)} files named results*.json; name one")
    results, members = _parse(files[0])
    tasks = {task: own for task, own in sorted(results.items()) if task not in members}
    for names in (_ACCURACIES, ("bits_per_byte",)):
        found = [first for task, own in tasks.items() if (first := _first_metric(task, own, names))]
        if metrics := dict(found):
            mean = fmean(metrics.values())
            ignored = [task for task, own in tasks.items() if _is_scored(own) and not _first_metric(task, own, names)]
            return Results(1 - mean if names is _ACCURACIES else mean, metrics, ignored)
    raise CurationError(f"{files[0]} has no task with {', '.join(_ACCURACIES)} or bits_per_byte")


def _parse(path: Path) -> tuple[dict[str, dict[str, object]], set[str]]:
    """Each task's metrics, and the tasks that a group with a score of its own stands for."""
    try:
        data = json.loads(path.read_bytes())
        results = {str(task): dict(own) for task, own in data["results"].items()}
        groups = {group: list(own) for group, own in (data.get("group_subtasks") or {}).items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CurationError(f"{path} is not lm-evaluation-harness's results: {first_line(error)}") from error
    members: set[str] = set()
    due = [
        task for group in groups if _first_metric(group, results.get(group, {}), _ACCURACIES) for task in groups[group]
    ]
    while due:
        if (task := due.pop()) not in members:
            members.add(task)
            due += groups.get(task, [])
    return results, members


def _is_scored(metrics: dict[str, object]) -> bool:
    """A group with no score of its own has a row too."""
    return any("," in key for key in metrics)


def _first_metric(task: str, metrics: dict[str, object], names: tuple[str, ...]) -> tuple[str, float] | None:
    """A key is a metric's name, then its filter."""
    scale = 100 if any(key.startswith("best_exact") for key in metrics) else 1  # SQuAD 2 gives percentages.
    for name in names:
        for key, value in sorted(metrics.items()):
            if key.partition(",")[0] == name and isinstance(value, int | float) and math.isfinite(value):
                if name in _ACCURACIES and not 0 <= value / scale <= 1:
                    raise CurationError(f"{key} of {task} is {value}, and an accuracy is from 0 to 1; give --loss")
                return f"{task}/{key}", value / scale
    return None
