"""What the cosines between gradients show, across transforms, model sizes and checkpoints."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from curation_platform.lab.findings import Curves, Findings, Ranges, spelled, with_margins
from curation_platform.lab.fitting import Array
from curation_platform.proxy.comparison import Interval, t_interval


class Alignment(NamedTuple):
    cosine: Interval  # Of a text with its own transform.
    unrelated: float  # With the transforms of the other texts, which are in the same language and form.
    auc: Interval


class Checkpoint(NamedTuple):
    name: str
    parameters: int
    tokens: int | None  # That it has trained on. Unknown for a pretrained model.
    transforms: dict[str, Alignment]


def alignment_of(cosines: Array) -> Alignment:
    """The AUC's interval is a jackknife over texts, since pairs that share a text are not independent."""
    count, auc = len(cosines), _auc(cosines)
    without = [_auc(np.delete(np.delete(cosines, at, 0), at, 1)) for at in range(count)]
    spread = t_interval([count * auc - (count - 1) * one for one in without])
    # Where every text is ranked first, the jackknife sees no spread, but one text in `count` could still differ.
    margin = max(spread.high - spread.mean, 0.5 / count)
    unrelated = float(cosines[~np.eye(count, dtype=bool)].mean())
    return Alignment(
        t_interval(cosines.diagonal().tolist()), unrelated, Interval(auc, max(auc - margin, 0), min(auc + margin, 1))
    )


def _auc(cosines: Array) -> float:
    own, others = cosines.diagonal(), np.sort(cosines[~np.eye(len(cosines), dtype=bool)])
    return float(
        (np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")).mean() / 2 / len(others)
    )


def alignment_findings(sizes: list[list[Checkpoint]], pretrained: list[Checkpoint]) -> Findings:
    """`sizes` goes from our smallest model to our largest, each with its checkpoints in order."""
    found, finals = Findings(), [own[-1] for own in sizes]
    for one in chain(*sizes, pretrained):
        for transform, (cosine, unrelated, auc) in one.transforms.items():
            found.note(f"{one.name}, {transform}: cosine", cosine)
            found.note(f"{one.name}, {transform}: unrelated", unrelated)
            found.note(f"{one.name}, {transform}: auc", auc)
    transforms = list(finals[0].transforms)
    found.sentences += (_sentence(transform, finals[0], sizes[-1], pretrained) for transform in transforms)
    for plot, axis, own in (("sizes", "parameters", finals), ("checkpoints", "tokens", sizes[-1])):
        for measure, unit in (("auc", "AUC"), ("cosine", "cosine with the text's own transform")):
            series = [
                with_margins(name, {getattr(one, axis): getattr(one.transforms[name], measure) for one in own})
                for name in transforms
            ]
            found.curves[f"{plot}-{measure}"] = Curves(axis, unit, series)
    rows = [
        (f"{one.name.rpartition('/')[2]}: {name}", *one.transforms[name].auc)
        for name in transforms
        for one in pretrained
    ]
    found.ranges |= {"pretrained": Ranges("AUC", rows, 0.5)} if rows else {}
    return found


def _sentence(transform: str, smallest: Checkpoint, largest: list[Checkpoint], pretrained: list[Checkpoint]) -> str:
    def auc(one: Checkpoint) -> str:
        return spelled(one.transforms[transform].auc, ".2f")

    def cosines(one: Checkpoint) -> str:
        cosine, unrelated, _ = one.transforms[transform]
        return f"a cosine of {cosine.mean:.2f} against {unrelated:.2f} for unrelated text"

    return (
        f"With {transform}, the AUC is {auc(smallest)} at {smallest.parameters:,} parameters. At "
        f"{largest[0].parameters:,} it goes from {auc(largest[0])} to {auc(largest[-1])} in training, and ends with "
        f"{cosines(largest[-1])}."
    ) + "".join(f" For {one.name} it is {auc(one)}, with {cosines(one)}." for one in pretrained)
