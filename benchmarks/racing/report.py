"""The results as Markdown, printed and put between the `<!-- race NAME -->` marks of a page."""

import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness import table_lines

from racing import course, targets
from racing.course import TITLES, Data
from racing.engines.base import CORES, MEMORY
from racing.field import ENGINES, MODELS, with_role
from racing.results import Results
from racing.targets import DISTRIBUTED, SINGLE

Line = tuple[str, str, Data]
"""A row's title, its workload and its data."""
_RACERS = (*with_role("ddf"), *DISTRIBUTED, *SINGLE)
_VERDICTS = ["Target", "Needed", "Measured", "Verdict"]


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    rows = list(rows)
    return "\n".join(table_lines(header, rows)) if rows else "Not measured."


def _seconds(results: Results, lines: Sequence[Line], engines: Sequence[str] = _RACERS) -> str:
    found = {engine: [results.of(engine, *line[1:]) for line in lines] for engine in engines}
    columns = {ENGINES[engine].title: column for engine, column in found.items() if any(column)}
    rows = []
    for (title, *_), *cells in zip(lines, *columns.values(), strict=True):
        best = min((cell.seconds for cell in cells if cell and cell.status == "ok"), default=None)
        if any(cells):
            rows.append([title, *(f"**{c}**" if c and c.seconds == best else c or "" for c in cells)])
    return _table(["Seconds", *columns], rows)


def _gains(results: Results, lines: Sequence[Line]) -> str:
    pairs = {
        "Local over the best distributed": ("local", DISTRIBUTED),
        "Local over the best on one node": ("local", SINGLE),
        "Local over Spark": ("local", ["spark"]),
        "Dask over Dask DataFrame": ("dask", ["dask-dataframe"]),
        "Plain Dask over Dask DataFrame": ("dask-address", ["dask-dataframe"]),
        "Ray over Daft or Ray Data": ("ray", ["daft", "ray-data"]),
        "COMPSs over DDF on Dask": ("compss", ["dask"]),
    }
    found = {
        name: [targets.gain(results, *pair, *line[1:]) for line in lines] for name, pair in pairs.items()
    }
    columns = {name: [*gains, targets.mean(gains)] for name, gains in found.items() if any(gains)}
    rows = zip([*(line[0] for line in lines), "geometric mean"], *columns.values(), strict=True)
    return _table(["Times as fast", *columns], ([cell or "" for cell in row] for row in rows if any(row[1:])))


def _ablations(results: Results) -> str:
    rows = []
    for engine, workloads in course.ABLATIONS.items():
        for workload in workloads:
            entry = workload, course.MAIN[workload]
            if worth := targets.gain(results, "local", [engine], *entry):
                times = (results.of(each, *entry) for each in ("local", engine))
                rows.append([ENGINES[engine].title, TITLES[workload], *times, worth])
    return _table(["Technique", "Workload", "Seconds with it", "Without", "Worth"], rows)


def _growth(results: Results) -> str:
    rows = [
        [
            TITLES[name],
            *(results.of("local", name, each) for each in (data.scaled(1 / course.GROWTH), data)),
            ratio,
        ]
        for name, data in course.HEADLINE.items()
        if (ratio := targets.growth(results, name, data))
    ]
    return _table(["Seconds on local", "A tenth of the rows", "All", "Ratio"], rows)


def _settings(results: Results) -> str:
    versions = {result.engine: result.versions for result in results.latest.values() if result.versions}
    rows = [
        [ENGINES[name].title, ", ".join(map(" ".join, versions[name].items())), ENGINES[name].settings]
        for name in _RACERS
        if name in versions
    ]
    machine = (
        f"{CORES} cores ({platform.machine()}), {MEMORY / 2**30:.0f} GiB, Python {platform.python_version()}."
    )
    return f"{machine}\n\n{_table(['Engine', 'Versions', 'Settings'], rows)}"


def _as_code(message: str) -> str:
    return "`{:.120}`".format(re.sub(r"[`|<\s]+", " ", message))


def _faults(results: Results) -> str:
    faults = [result for result in results.latest.values() if not result.is_timed]
    rows = (
        [ENGINES[each.engine].title, each.workload, each.data, each, _as_code(each.note)] for each in faults
    )
    return (
        _table(["Engine", "Workload", "Data", "Outcome", "Why"], rows)
        if faults
        else "No run failed or gave a wrong answer."
    )


def sections(results: Results) -> dict[str, str]:
    headline = [(TITLES[name], name, data) for name, data in course.HEADLINE.items()]
    queries = [(name.upper(), name, course.TPCH) for name in course.QUERIES]
    variants = [
        (f"{variant}: {TITLES[name]}", name, data)
        for variant, data in course.VARIANTS.items()
        for name in course.VARIED
    ]
    models = [(TITLES[name], name, course.WIDE_POINTS) for name in MODELS]
    return {
        "seconds": _seconds(results, headline),
        "gains": _gains(results, headline),
        "targets": _table(_VERDICTS, targets.main_rows(results)),
        "queries": _seconds(results, queries),
        "variant-targets": _table(_VERDICTS, targets.variant_rows(results)),
        "variants": _seconds(results, variants),
        "growth": _growth(results),
        "models": _seconds(results, models),
        "ablations": _ablations(results),
        "settings": _settings(results),
        "faults": _faults(results),
    }


def write(results: Results, page: Path | None) -> None:
    texts = sections(results)
    print(*(f"{name}:\n\n{text}" for name, text in texts.items()), sep="\n\n")
    if page:
        from racing import chart

        picture = page.with_suffix(".svg")
        texts["chart"] = f"![Seconds for each workload and engine]({picture.name})"
        marked = re.compile(r"(<!-- race ([\w-]+) -->).*?(<!-- end -->)", re.DOTALL)
        page.write_text(marked.sub(lambda m: f"{m[1]}\n\n{texts[m[2]]}\n\n{m[3]}", page.read_text()))
        chart.draw(results, picture)
