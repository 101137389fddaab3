"""An experiment's plots, as PNG images."""

from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from curation_platform.lab.findings import Curves, Findings, Ranges
from curation_platform.report.charts import DROPPED, draw_intervals, drawn
from curation_platform.report.tables import printable


def plots(findings: Findings) -> dict[str, bytes]:
    png = partial(drawn, format="png", dpi=110)
    return {name: png(partial(_curves, plot=one), (6.4, 3.4)) for name, one in findings.curves.items()} | {
        name: png(partial(_ranges, plot=one), (6.4, 0.9 + 0.28 * len(one.rows)))
        for name, one in findings.ranges.items()
    }


def _curves(axes: Axes, plot: Curves) -> None:
    """Points are joined unless a law's line goes with them."""
    for name, x, y, margins, fitted in plot.series:
        style = {"fmt": "o" if fitted else "o-", "markersize": 3.5, "capsize": 2, "linewidth": 1.1}
        points = axes.errorbar(x, y, margins, label=printable(name)[:40] or None, **style)  # type: ignore[arg-type]
        if fitted:
            axes.plot(*fitted, color=points.lines[0].get_color(), linewidth=1.1)
    axes.set(xlabel=plot.x, ylabel=plot.y, xscale="log" if plot.log_x else "linear")
    everywhere = [value for one in plot.series for value in one.x]
    if plot.log_x:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(everywhere) < 300 * min(everywhere) else (1,)))
        axes.xaxis.set_major_formatter(EngFormatter(sep="") if max(everywhere) > 1000 else "{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    elif all(value == int(value) for value in everywhere):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if len(plot.series) > 1:
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _ranges(axes: Axes, plot: Ranges) -> None:
    axes.axvline(plot.null, color=DROPPED, linewidth=0.7)
    draw_intervals(axes, plot.rows, plot.unit, marked="")
    # Longer than the report's, so that a setting's whole name shows.
    axes.set_yticks(range(len(plot.rows)), [printable(name)[-56:] for name, *_ in plot.rows])
    axes.locator_params(axis="x", nbins=5)
