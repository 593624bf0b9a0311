"""What the benchmarks share: timing, and Markdown tables of ratios."""

import gc
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence


def best_of(repeats: int, work: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
    """The shortest wall time of `work`, in seconds. `before` runs ahead of each repeat, and is not timed."""
    times = []
    for _ in range(repeats):
        before()
        gc.collect()
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def geometric_mean(ratios: Iterable[float]) -> float:
    return statistics.geometric_mean(ratios)


def table_lines(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    yield f"| {' | '.join(header)} |\n|{'---|' * len(header)}"
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        yield f"| {' | '.join(cells)} |"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Rows are printed as they come, so a long run shows its progress."""
    for line in table_lines(header, rows):
        print(line, flush=True)
    print()
