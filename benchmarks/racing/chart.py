"""The headline results as bars, with a panel for each workload."""

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from racing.course import HEADLINE, TITLES
from racing.field import ENGINES
from racing.results import Result, Results
from racing.targets import DISTRIBUTED, SINGLE

_ROLES = {
    "ddf": ("DDF", "#1f6fd0"),
    "distributed": ("Distributed peers", "#e08a2e"),
    "single": ("Tools for one node", "#9aa0a6"),
}
_SHOWN = ("local", "dask", "ray", *DISTRIBUTED, *SINGLE)
_COLUMNS = 3


def draw(results: Results, path: Path) -> None:
    lines = -(-len(HEADLINE) // _COLUMNS)
    figure = Figure(figsize=(11, 2.3 * lines), layout="constrained")
    panels = list(figure.subplots(lines, _COLUMNS).flat)
    for (workload, data), panel in zip(HEADLINE.items(), panels, strict=False):
        found = (results.of(engine, workload, data) for engine in _SHOWN)
        _bars(
            panel, sorted((each for each in found if each and each.is_timed), key=lambda each: -each.seconds)
        )
        panel.set_title(TITLES[workload], loc="left", fontsize=10, fontweight="bold")
    for panel in panels[len(HEADLINE) :]:
        panel.set_axis_off()
    key = [Patch(label=label, color=colour) for label, colour in _ROLES.values()]
    panels[-1].legend(
        handles=key,
        title="Seconds: shorter is better.\nEach panel has its own scale.",
        loc="center",
        frameon=False,
    )
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "race"}):
        figure.savefig(path, metadata={"Date": None})


def _bars(panel: Axes, found: list[Result]) -> None:
    engines = [ENGINES[each.engine] for each in found]
    colours = [_ROLES[engine.role][1] for engine in engines]
    bars = panel.barh([engine.title for engine in engines], [each.seconds for each in found], color=colours)
    panel.bar_label(bars, list(map(str, found)), padding=3, fontsize=8.5)
    panel.set(xticks=[], xmargin=0.22, ylim=(len(found) - max(len(found), 8) - 0.5, len(found) - 0.5))
    panel.tick_params(length=0, labelsize=8.5)
    panel.spines[:].set_visible(False)
