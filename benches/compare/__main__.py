"""Runs pixels-delta beside other Delta engines and checks that their tables agree.

Prints the figures as Markdown, adds them to benchmark.json, draws the charts and rewrites the
tables of performance.md. If a program fails or a table is wrong, the other scenarios go on and
the exit status is 1. A missed target is only reported.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

from . import chart, environment, page, results, scatter
from .bench import PROGRAMS, ROOT, Bench
from .errors import BenchmarkError
from .notes import NOTES
from .results import Record
from .scenarios import SCENARIOS


def parse(target: Path) -> argparse.Namespace:
    listing = "".join(f"\n  {name:17}{run.__doc__}" for name, run in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        "scripts/benchmark",
        description=__doc__,
        epilog=f"scenarios:{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", help="default: all")
    add("--build-only", action="store_true", help="run nothing; build every program")
    add("--no-build", action="store_true", help="use the release binaries as they are")
    add("--quick", action="store_true", help="tiny sizes, only to see that everything runs")
    add(
        "--report",
        action="store_true",
        help="run nothing; print all that is stored of each SCENARIO, or without one, print the "
        "tables of performance.md and bring it and the charts up to date",
    )
    add(
        "--peer",
        choices=["sail", "delta-rs"],
        default="sail",
        help="the peer of scenarios that have only one (default: %(default)s)",
    )
    add(
        "--peer-commits",
        type=int,
        metavar="N",
        help="merges of a peer that are timed, after one to warm up (default: 5; 1 with --quick)",
    )
    add("--out", type=Path, help="folder of the results (default: docs; with --quick, WORK)")
    add(
        "--work",
        type=Path,
        default=target,
        help="folder for temporary data, about 15 GB; `billion` takes more",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.scenarios if name not in SCENARIOS]:
        parser.error(f"no scenario {unknown[0]!r}; choose from {', '.join(SCENARIOS)}")
    if options.peer_commits is None:
        options.peer_commits = 1 if options.quick else 5
    if options.peer_commits < 1:
        parser.error("--peer-commits must be at least 1")
    options.out = options.out or (options.work if options.quick else ROOT / "docs")
    return options


def run(bench: Bench, names: list[str], file: Path) -> list[str]:
    """Saves after each scenario, so that a failure loses nothing. Gives the ones that failed."""
    failed = []
    for name in names:
        print(f"== {name}", file=sys.stderr)
        started, circumstances = time.monotonic(), environment.describe()
        try:
            with bench.scenario():
                outcome = SCENARIOS[name](bench)
        except Exception as error:
            if not isinstance(error, BenchmarkError):
                traceback.print_exc()
            print(f"{name} failed: {error}", file=sys.stderr)
            failed.append(name)
            continue
        seconds = round(time.monotonic() - started)
        record = Record(outcome, circumstances, NOTES.get(name, {}), seconds)
        stored = results.load(file) | {name: record}
        results.save(file, {known: stored[known] for known in SCENARIOS if known in stored})
        print(f"   took {seconds} s", file=sys.stderr)
        print(results.markdown(name, record), flush=True)
    return failed


def publish(file: Path) -> None:
    """Brings the charts beside `file` up to date, and the page if it is there."""
    records = results.load(file)
    if "headline" in records:
        file.with_suffix(".svg").write_text(scatter.draw(records["headline"]))
    if "soak" in records:
        file.with_name("soak.svg").write_text(chart.draw_lines(records["soak"]))
    if (text := file.with_name("performance.md")).exists():
        text.write_text(page.rewritten(text.read_text(), records))


def report(names: list[str], file: Path) -> None:
    records = results.load(file)
    if missing := [name for name in names if name not in records]:
        raise BenchmarkError(f"no results of {missing[0]} in {file}; run without --report first")
    if not records:
        raise BenchmarkError(f"no results in {file}; run without --report first")
    if names:
        print("\n".join(results.markdown(name, records[name]) for name in names))
    else:
        publish(file)
        print("\n\n".join(page.parts(records).values()))


def main() -> None:
    # A relative target folder is relative to where cargo runs.
    target = ROOT / os.environ["CARGO_TARGET_DIR"]
    options = parse(target)
    file = options.out / "benchmark.json"
    if options.report:
        report(options.scenarios, file)
        return
    for folder in (options.out, options.work):
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="benchmark-", dir=options.work) as work:
        bench = Bench(
            binaries=target / "release",
            tools=Path(os.environ["PIXELS_DELTA_TOOLS"]),
            work=Path(work).resolve(),
            builds=not options.no_build,
            quick=options.quick,
            peer=options.peer,
            peer_commits=options.peer_commits,
        )
        if options.build_only:
            for program in PROGRAMS:
                bench.built(program)
            return
        failed = run(bench, options.scenarios or list(SCENARIOS), file)
    publish(file)
    if failed:
        raise BenchmarkError(f"failed, with any earlier results kept: {', '.join(failed)}")


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, subprocess.CalledProcessError) as error:
        sys.exit(f"benchmark: {error}")
