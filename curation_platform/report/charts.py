"""Small charts as SVG images. In an `img`, no label can be markup."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from curation_platform.report.tables import printable

KEPT, DROPPED = "#2563eb", "#9ca3af"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "curate",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9ca3af",
    "legend.frameon": False,
    "legend.fontsize": 8,
}
_BINS = 30


def drawn(draw: Callable[[Axes], None], inches: tuple[float, float], **saving: Any) -> bytes:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # The browser has the fonts.
        figure = Figure(figsize=inches, layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(data := io.BytesIO(), **saving)
    return data.getvalue()


def _chart[**P](draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, str]:
    """Gives a `data:` URL."""

    @wraps(draw)
    def image(*arguments: P.args, **options: P.kwargs) -> str:
        undated = {"Date": None, "Creator": None}
        svg = drawn(lambda axes: draw(axes, *arguments, **options), (5, 2.3), format="svg", metadata=undated)
        return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()

    return image


def _label(name: object) -> str:
    """Matplotlib hides a label that starts with `_`."""
    return printable(str(name))[:36].replace("_", " ").strip() or "–"


@_chart
def distributions(axes: Axes, groups: Mapping[str, pl.Series], unit: str, colours: Sequence[str] = ()) -> None:
    """With colours, counts are stacked. Without, each group is a line of its own shares."""
    values = [part.to_numpy() for part in groups.values()]
    low, high = np.quantile(np.concatenate(values), [0.01, 0.99])
    edges = np.histogram_bin_edges([low, high], _BINS)
    clipped, labels = [part.clip(low, high) for part in values], list(map(_label, groups))
    if colours:
        axes.hist(clipped, edges.tolist(), stacked=True, color=colours, label=labels)
    else:
        for part, label in zip(clipped, labels, strict=True):
            axes.stairs(100 * np.histogram(part, edges)[0] / max(len(part), 1), edges, label=label, linewidth=1.4)
    axes.set(xlabel=unit, ylabel="documents" if colours else "% of the snapshot")
    axes.locator_params(axis="x", nbins=6)
    axes.legend()


def draw_intervals(axes: Axes, rows: Sequence[tuple[str, float, float, float]], unit: str, marked: str) -> None:
    """Each row is a name, a mean, and its low and high."""
    for at, (name, mean, low, high) in enumerate(rows):
        colour = KEPT if name == marked else "#4b5563"
        axes.errorbar(mean, at, xerr=[[mean - low], [high - mean]], fmt="o", color=colour, capsize=3, markersize=4)
    axes.set_yticks(range(len(rows)), [_label(row[0]) for row in rows])
    axes.set(xlabel=unit, ylim=(len(rows) - 0.5, -0.5))


intervals = _chart(draw_intervals)


@_chart
def effects(axes: Axes, rows: Sequence[tuple[str, float]], unit: str) -> None:
    values = [value for _, value in rows]
    axes.barh(range(len(rows)), values, color=[KEPT if value < 0 else DROPPED for value in values])
    axes.set_yticks(range(len(rows)), [_label(name) for name, _ in rows])
    axes.set(xlabel=unit, ylim=(len(rows) - 0.5, -0.5))
    axes.locator_params(axis="x", nbins=5)


@_chart
def ladder(axes: Axes, rungs: Mapping[str, pl.DataFrame]) -> None:
    for name, own in rungs.items():
        (line,) = axes.plot(own["documents"], own["gap"], "o-", markersize=3, label=_label(name))
        axes.plot(own["documents"], own["predicted_gap"], ":", color=line.get_color())
    axes.set(xscale="log", xlabel="documents (dotted: the power law of the small rungs)", ylabel="gap to the nearest")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.legend()


@_chart
def predictions(axes: Axes, policies: pl.DataFrame) -> None:
    for chosen, colour in ((False, DROPPED), (True, KEPT)):
        own = policies.filter(chosen=chosen)
        axes.scatter(own["predicted_bpb"], own["dev_bpb"], 18, colour, label="chosen" if chosen else "other policies")
    start = float(policies["dev_bpb"][0])
    axes.axline((start, start), slope=1, color=DROPPED, linewidth=0.7)
    axes.set(xlabel="predicted without the run", ylabel="dev bits per byte")
    axes.legend()
