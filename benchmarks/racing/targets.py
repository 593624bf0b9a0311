"""DDF's targets for speed, and how the results stand against each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from harness import geometric_mean

from racing import course
from racing.course import TITLES, Data
from racing.field import ENGINES, with_role
from racing.results import Results

Entries = Mapping[str, Data]


@dataclass(frozen=True)
class Gain:
    """A peer's time over DDF's, which is 0 if DDF gave no right answer in time."""

    ratio: float
    is_lower_bound: bool = False
    is_complete: bool = True
    """Whether all that it stands for was run."""
    where: str = ""

    def __str__(self) -> str:
        return f"{'over ' if self.is_lower_bound else ''}{self.ratio:.3g}x"


def gain(results: Results, ours: str, peers: Sequence[str], workload: str, data: Data) -> Gain | None:
    """Over the quickest of the peers that gave a right answer or were cut off."""
    own = results.of(ours, workload, data)
    theirs = [results.of(peer, workload, data) for peer in peers if workload in ENGINES[peer].workloads]
    timed = [result for result in theirs if result and result.is_timed]
    if not own or not timed:
        return None
    best = min(timed, key=lambda result: result.seconds)
    ratio = best.seconds / own.seconds if own.status == "ok" else 0.0
    return Gain(ratio, best.status == "over", all(theirs), TITLES[workload])


def least(gains: Sequence[Gain | None]) -> Gain | None:
    if not (known := list(filter(None, gains))):
        return None
    worst = min(known, key=lambda each: each.ratio)
    return Gain(worst.ratio, worst.is_lower_bound, _are_complete(gains), worst.where)


def mean(gains: Sequence[Gain | None]) -> Gain | None:
    if not (known := list(filter(None, gains))):
        return None
    ratios = [each.ratio for each in known]
    is_lower_bound = any(each.is_lower_bound for each in known)
    return Gain(geometric_mean(ratios) if all(ratios) else 0.0, is_lower_bound, _are_complete(gains))


def _are_complete(gains: Sequence[Gain | None]) -> bool:
    return all(each and each.is_complete for each in gains)


@dataclass(frozen=True)
class Target:
    ours: str
    peers: tuple[str, ...]
    needed: float
    on_average: bool = False
    only: str | None = None

    @property
    def title(self) -> str:
        names = " or ".join(ENGINES[peer].title for peer in self.peers)
        peers = {DISTRIBUTED: "the best distributed peer", SINGLE: "the best on one node"}.get(
            self.peers, names
        )
        scope = TITLES[self.only] if self.only else "geometric mean" if self.on_average else "each workload"
        return f"{ENGINES[self.ours].title} over {peers}: {scope}"

    def measured(self, results: Results, entries: Entries) -> Gain | None:
        gains = [
            gain(results, self.ours, self.peers, workload, data)
            for workload, data in entries.items()
            if self.only in (None, workload) and any(workload in ENGINES[p].workloads for p in self.peers)
        ]
        return mean(gains) if self.on_average or self.only else least(gains)


DISTRIBUTED, SINGLE = with_role("distributed"), with_role("single")
_ON_RAY = ("daft", "ray-data")
_GENERAL = (
    Target("local", DISTRIBUTED, 2, on_average=True),
    Target("local", DISTRIBUTED, 1),
    Target("local", SINGLE, 1 / 1.2, on_average=True),
    Target("dask", ("dask-dataframe",), 2.5),
    Target("ray", _ON_RAY, 2, on_average=True),
    Target("ray", _ON_RAY, 1),
    Target("local", ("spark",), 4),
)
_PARTICULAR = (
    Target("local", ("spark",), 6.5, only="distinct_many"),
    Target("local", ("spark",), 8, only="svm"),
    Target("local", ("sail",), 2, only="tpch"),
    Target("dask", ("sail",), 1, only="tpch"),
    Target("ray", ("sail",), 1, only="tpch"),
)
MOST_GROWTH = 12


def _row(title: str, needed: float, found: Gain | None) -> list[str]:
    if not found:
        return [title, f"{needed:.3g}x", "", "not measured"]
    if found.ratio < needed:
        verdict = "undecided" if found.is_lower_bound else "**missed**"
    else:
        verdict = "met" if found.is_complete else "met where measured"
    return [title, f"{needed:.3g}x", f"{found}{found.where and f' ({found.where})'}", verdict]


def main_rows(results: Results) -> Iterator[list[str]]:
    for target in (*_GENERAL, *_PARTICULAR):
        yield _row(target.title, target.needed, target.measured(results, course.HEADLINE))
    large = results.of("4gb", "tpch", course.LARGE_TPCH)
    verdict = "not measured" if not large else "met" if large.status == "ok" else "**missed**"
    yield [
        "TPC-H at scale 10 with `DDF_MEMORY=4GB`",
        "finishes",
        f"{large} s" if large and large.is_timed else large or "",
        verdict,
    ]
    growths = {TITLES[name]: growth(results, name, data) for name, data in course.HEADLINE.items()}
    if known := {title: ratio for title, ratio in growths.items() if ratio}:
        worst = max(known, key=known.__getitem__)
        verdict = (
            "**missed**"
            if known[worst] > MOST_GROWTH
            else "met"
            if known == growths
            else "met where measured"
        )
        yield [
            "Time for ten times the rows: each workload",
            f"at most {MOST_GROWTH}x",
            f"{known[worst]:.3g}x ({worst})",
            verdict,
        ]


def variant_rows(results: Results) -> Iterator[list[str]]:
    """Each general target, on the variant where DDF does worst."""
    for target in _GENERAL:
        gains = []
        for name, data in course.VARIANTS.items():
            found = target.measured(results, dict.fromkeys(course.VARIED, data))
            gains.append(found and replace(found, where=", ".join(filter(None, [found.where, name]))))
        yield _row(target.title, target.needed, least(gains))


def growth(results: Results, workload: str, data: Data) -> float | None:
    small, large = (results.of("local", workload, each) for each in (data.scaled(1 / course.GROWTH), data))
    return large.seconds / small.seconds if small and large and small.is_timed and large.is_timed else None
