"""A study's results for people: the printed table, CSV files, plots and `report.html`."""

import math
from dataclasses import dataclass
from pathlib import Path

from latent_gym.data.files import replacing
from latent_gym.data.writing import write_table
from latent_gym.experiment.intervals import FEWEST_FOR_MEAN
from latent_gym.experiment.plots import metric_label
from latent_gym.experiment.results import Results
from latent_gym.pages import embed_png, render_png, write_page

_TABLES = ("summary", "runs", "differences", "curves", "diagnostics")
_FIGURES = {
    "sweep": Results.plot_sweep,
    "regret": Results.plot_curves,
    "diagnostics": Results.plot_diagnostics,
}
REPORT_FILES = ("report.html", *(f"{name}.csv" for name in _TABLES), *(f"{name}.png" for name in _FIGURES))


@dataclass(frozen=True)
class TextTable:
    """Formatted cells by column heading. The first `names` columns are names and the rest numbers."""

    columns: dict[str, list[str]]
    names: int

    @property
    def rows(self) -> list[tuple[str, ...]]:
        """The cells, row by row."""
        return list(zip(*self.columns.values(), strict=True))


def write_report(results: Results, folder: Path) -> None:
    """Write the tables, the plots and the page."""
    for name in _TABLES:
        write_table(getattr(results, name), folder / f"{name}.csv")
    images = {}
    for name, plot in _FIGURES.items():
        figure, path = plot(results), folder / f"{name}.png"
        if figure is None:
            path.unlink(missing_ok=True)  # It would show an earlier study.
            continue
        png = render_png(figure)
        images[name] = embed_png(png)
        with replacing(path) as scratch:
            scratch.write_bytes(png)
    versions = {pair for run in results.measurements.values() for pair in run.versions.items()}
    write_page(
        folder / "report.html",
        "comparison.html",
        manifest=results.manifest,
        metric=results.metric,
        caption=caption(results),
        summary=summary_table(results),
        differences=_differences_table(results),
        missing=sum(cell.missing for cell in results.cells),
        failures=dict(zip(results.failures["agent"], results.failures["error"], strict=True)),
        images=images,
        versions=sorted(versions),
        fewest=FEWEST_FOR_MEAN,
    )


def caption(results: Results) -> str:
    """What the summary table shows."""
    manifest = results.manifest
    steps = f"{manifest.steps:,}" + (f" x {manifest.per}" if manifest.per else "")
    span = "over the last tenth of" if results.metric == "return" else "after"
    better = "lower" if results.metric == "regret" else "higher"
    return f"{metric_label(results.metric, manifest).capitalize()} {span} {steps} steps; {better} is better."


def summary_table(results: Results) -> TextTable:
    """`Results.summary` for reading. With too few seeds for an interval, it lists the runs."""
    summary, cells = results.summary, results.cells
    columns = {"setting": [cell.slot.setting for cell in cells]} if cells[0].slot.setting else {}
    columns["agent"] = [cell.slot.agent for cell in cells]
    names = len(columns)
    columns[results.metric] = list(map(_number, summary[results.metric]))
    intervals = list(map(_interval, summary["low"], summary["high"]))
    listed = [", ".join(map(_number, cell.finals(results.metric)[:FEWEST_FOR_MEAN])) for cell in cells]
    heading = "95% interval" if all(intervals) else "95% interval or runs" if any(intervals) else "each run"
    columns[heading] = [interval or runs for interval, runs in zip(intervals, listed, strict=True)]
    medians = zip(summary["median"], summary["median_low"], summary["median_high"], strict=True)
    columns["median"] = [f"{_number(median)} {_interval(low, high)}".strip() for median, low, high in medians]
    for name in dict.fromkeys(name for cell in cells for name in cell.diagnostics):
        columns[name.replace("_", " ")] = [
            "" if math.isnan(each) else f"{each:.3f}" for each in summary[name]
        ]
    columns["runs"] = [
        f"{cell.seeds.size}" + f" of {cell.seeds.size + cell.missing}" * bool(cell.missing) for cell in cells
    ]
    columns["CPU s"] = ["" if math.isnan(each) else f"{each:,.2f}" for each in summary["cpu_seconds"]]
    return TextTable(columns, names)


def _differences_table(results: Results) -> TextTable:
    """Each agent against the first one listed. Picking the best afterwards would bias the differences."""
    pairs = results.differences
    pairs = pairs[pairs["baseline"] == results.cells[0].slot.agent]
    swept = pairs.columns[1 : 1 + len(results.cells[0].slot.env_values)]
    columns = {name: list(map(str, pairs[name])) for name in (*swept, "agent", "baseline")}
    names = len(columns)
    columns["difference"] = list(map(_number, pairs["difference"]))
    if pairs["low"].notna().any():
        columns["95% interval"] = list(map(_interval, pairs["low"], pairs["high"]))
    columns["seeds won"] = [f"{won} of {of}" for won, of in zip(pairs["wins"], pairs["pairs"], strict=True)]
    return TextTable(columns, names)


def _interval(low: float, high: float) -> str:
    return "" if math.isnan(low) else f"[{_number(low)}, {_number(high)}]"


def _number(value: float) -> str:
    """Three significant digits or more, and no comma, since commas separate the numbers."""
    return "" if math.isnan(value) else f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
