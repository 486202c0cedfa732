"""A study's figures. Lines are means over seeds, with 95% intervals or, for few seeds, the runs."""

import math
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib import rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latent_gym.experiment.cells import Cell
from latent_gym.experiment.intervals import FEWEST_FOR_MEAN, Floats, mean_interval
from latent_gym.experiment.store import Manifest, with_values

MAX_PANELS = 24
_BAND_POINTS = 40
_LOG_SCALE_RATIO = 30
_STYLE: Any = {
    "text.parse_math": False,  # Labels are users' text.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.titlesize": "medium",
}
_METRIC_LABELS = {"regret": "cumulative regret", "return": "episode return", "reward": "cumulative reward"}


@rc_context(_STYLE)
def curves(cells: list[Cell], metric: str, manifest: Manifest) -> Figure:
    """The metric against steps, a panel for each env setting."""
    figure, panels = _panels([cell.slot.setting for cell in cells], manifest.env)
    styles = _styles(cell.slot.agent for cell in cells)
    for setting, axes in panels.items():
        shown = [cell for cell in cells if cell.slot.setting == setting and cell.seeds.size]
        for cell in shown:
            _draw_curve(axes, cell.steps, cell.curves(metric), styles[cell.slot.agent])
        axes.set(title=setting, xlabel=_per("steps", manifest), ylabel=metric_label(metric, manifest))
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        finals = [cell.finals(metric).mean() for cell in shown]
        if metric == "regret" and _spans_decades(finals):
            axes.set_ylim(min(finals) / 10, max(finals) * 2)
            _log_scale(axes, "y")
    return _with_legend(figure)


@rc_context(_STYLE)
def diagnostics(cells: list[Cell], manifest: Manifest) -> Figure | None:
    """Each diagnostic against steps, a panel for each diagnostic and env setting."""
    lines = [((name, cell.slot.setting), cell) for cell in cells for name in cell.diagnostics]
    if not lines:
        return None
    figure, panels = _panels(sorted((panel for panel, _ in lines), key=itemgetter(0)), manifest.env)
    styles = _styles(cell.slot.agent for cell in cells)
    for (name, setting), cell in lines:
        if axes := panels.get((name, setting)):
            _draw_curve(axes, *cell.diagnostics[name], styles[cell.slot.agent])
            axes.set(title=setting, xlabel=_per("steps", manifest), ylabel=name.replace("_", " "))
            _log_scale(axes, "x")
    return _with_legend(figure)


@rc_context(_STYLE)
def sweep(cells: list[Cell], metric: str, manifest: Manifest) -> Figure | None:
    """The final metric against each swept argument, a line for each agent and value of the others."""
    lines: dict[str, dict[str, dict[Any, Floats]]] = {}
    for cell in filter(lambda cell: cell.seeds.size, cells):
        slot = cell.slot
        values = slot.agent_values | {f".{name}": value for name, value in slot.env_values.items()}
        for name, value in values.items():
            rest = {other.lstrip("."): each for other, each in values.items() if other != name}
            axis = name[1:] if name.startswith(".") else f"{slot.label}.{name}"
            lines.setdefault(axis, {}).setdefault(with_values(slot.label, rest), {})[value] = cell.finals(
                metric
            )
    if not lines:
        return None
    figure, panels = _panels(lines, manifest.env)
    styles = _styles([*(label for each in lines.values() for label in each)])
    for axis, axes in panels.items():
        _draw_sweep(axes, lines[axis], styles)
        axes.set(xlabel=axis, ylabel=metric_label(metric, manifest))
    return _with_legend(figure)


def metric_label(metric: str, manifest: Manifest) -> str:
    """The metric in words."""
    return _METRIC_LABELS[metric] if metric == "return" else _per(_METRIC_LABELS[metric], manifest)


def _draw_curve(axes: Axes, steps: Any, runs: Floats, style: dict[str, Any]) -> None:
    axes.plot(steps, runs.mean(0), **style)
    if len(runs) < FEWEST_FOR_MEAN:
        axes.plot(steps, runs.T, color=style["color"], linewidth=0.6, alpha=0.45)
        return
    points = np.unique(np.linspace(0, len(steps) - 1, _BAND_POINTS).round().astype(int))
    low, high = mean_interval(runs.T[points])
    axes.fill_between(steps[points], low, high, color=style["color"], alpha=0.18, linewidth=0)


def _draw_sweep(axes: Axes, lines: dict[str, dict[Any, Floats]], styles: dict[str, dict[str, Any]]) -> None:
    values = list({value: None for line in lines.values() for value in line})
    numeric = all(type(value) in (int, float) and math.isfinite(value) for value in values)
    places = {value: value if numeric else place for place, value in enumerate(values)}
    for label, line in lines.items():
        points = sorted((places[value], runs) for value, runs in line.items())
        axes.plot([x for x, _ in points], [runs.mean() for _, runs in points], marker="o", **styles[label])
        for x, runs in points:
            few = len(runs) < FEWEST_FOR_MEAN
            ys = runs if few else mean_interval(runs)
            axes.plot([x] * len(ys), ys, "." if few else "_-", color=styles[label]["color"], alpha=0.5)
    if numeric and _spans_decades(values, ratio=8):
        _log_scale(axes, "x")
    if _spans_decades([runs.mean() for line in lines.values() for runs in line.values()]):
        _log_scale(axes, "y")
    if len(values) <= 12:
        axes.set_xticks(list(places.values()), list(map(str, places)))


def _spans_decades(values: list[float], ratio: float = _LOG_SCALE_RATIO) -> bool:
    return bool(values) and 0 < min(values) < max(values) / ratio


def _log_scale(axes: Axes, axis: str) -> None:
    axes.set(**{f"{axis}scale": "log"})
    getattr(axes, f"{axis}axis").set_major_formatter("{x:,.10g}")
    getattr(axes, f"{axis}axis").set_minor_formatter("")


def _panels(keys: Iterable[Any], title: str) -> tuple[Figure, dict[Any, Axes]]:
    wanted = list(dict.fromkeys(keys))
    count = min(len(wanted), MAX_PANELS)
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    size = (8, 5) if count == 1 else (max(9, 3.8 * columns), 3.2 * rows + 0.9)
    figure = Figure(size, layout="constrained")
    figure.suptitle(title if count == len(wanted) else f"{title}: the first {count} of {len(wanted)} panels")
    return figure, {key: figure.add_subplot(rows, columns, at + 1) for at, key in enumerate(wanted[:count])}


def _styles(labels: Iterable[str]) -> dict[str, dict[str, Any]]:
    return {
        label: {"label": label, "color": f"C{at % 10}", "linestyle": ("-", "--", ":", "-.")[at // 10 % 4]}
        for at, label in enumerate(dict.fromkeys(labels))
    }


def _with_legend(figure: Figure) -> Figure:
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
    named = {label: line for label, line in lines.items() if not label.startswith("_child")}
    if named:
        columns = max(1, min(5, 100 // (max(map(len, named)) + 8)))
        figure.set_figheight(figure.get_figheight() + 0.22 * ((len(named) - 1) // columns))
        figure.legend(named.values(), named, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def _per(quantity: str, manifest: Manifest) -> str:
    return f"{quantity} / {manifest.per}" if manifest.per else quantity
