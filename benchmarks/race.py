"""DDF on each backend beside its peers, with checked answers. It writes the tables of docs/race.md.

    python benchmarks/race.py                                  # everything
    python benchmarks/race.py --parts main --engines local polars --workloads sort join --scale 0.1

Data and the peers' environments are made if they are missing, and kept. Each result is appended to a
file, and the report covers all of that file, so the race can be run in pieces. COMPSs takes part if
`runcompss` is on the PATH.
"""

import argparse
import shutil
import signal
import sys
from pathlib import Path

from racing import answers, course, report, supervisor
from racing.field import ENGINES
from racing.generation import folder_of
from racing.results import Results

PAGE = Path(__file__).parents[1] / "docs/race.md"


def parsed() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts, here = (
        list(course.parts(1)),
        [name for name in ENGINES if name != "compss" or shutil.which("runcompss")],
    )
    add = parser.add_argument
    add("--parts", nargs="*", choices=parts, default=parts, help="with none, only the report is written")
    add("--engines", nargs="+", choices=ENGINES, default=here)
    add("--workloads", nargs="+", choices=[*course.TITLES, *course.QUERIES], default=course.TITLES)
    add("--scale", type=float, default=1.0, help="of all data")
    add("--limit", type=int, help="the seconds after which a run is cut off; default: the engine's own")
    add("--data", type=Path, default=Path("output/race/data"), help="also holds the engines' logs")
    add("--peers", type=Path, default=Path("output/race/peers"), help="the folder of their environments")
    add("--results", type=Path, help="default: results-SCALE.jsonl in the data's folder")
    add("--page", type=Path, help="the Markdown file to fill in; at scale 1 the default is docs/race.md")
    add("--prepare", action="store_true", help="only make the data, the right answers and the environments")
    add("--resume", action="store_true", help="skip trials that already have a time")
    return parser.parse_args()


def main() -> None:
    options = parsed()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))  # So that the engines are ended too.
    root, peers = options.data.resolve(), options.peers.resolve()
    root.mkdir(parents=True, exist_ok=True)
    results = Results(options.results or root / f"results-{options.scale:g}.jsonl", options.scale)
    done = {key for key, result in results.latest.items() if options.resume and result.is_timed}
    parts = course.parts(options.scale)
    trials = {
        trial.key: trial
        for part in options.parts
        for trial in parts[part]
        if trial.engine in options.engines
        and {trial.workload, course.suite(trial.workload)} & set(options.workloads)
        and trial.key not in done
    }.values()
    for trial in trials:
        folder_of(trial.warm_up, root)
        answers.expected(trial.workload, folder_of(trial.data, root))
    for engine in options.engines:
        if not (own := [trial for trial in trials if trial.engine == engine]):
            continue
        if options.prepare:
            supervisor.python_of(engine, peers)
            continue
        for result in supervisor.run(own, root, peers, options.limit or ENGINES[engine].limit):
            results.add(result)
            line = f"{engine:15}{result.workload:15}{result.data:50}{result} {result.note:.300}"
            print(line.rstrip(), file=sys.stderr)
    if not options.prepare:
        report.write(results, options.page or (PAGE if options.scale == 1 else None))


if __name__ == "__main__":
    main()
