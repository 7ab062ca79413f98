"""Runs pixels-delta beside other Delta engines and checks that their tables agree.

Prints the figures as Markdown, adds them to benchmark.json and draws the charts.
Exits 1 if a program fails or a table is wrong; a missed target is only reported.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from . import chart, environment, results, scatter
from .bench import ROOT, Bench
from .errors import BenchmarkError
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
    add("--no-build", action="store_true", help="use the release binaries as they are")
    add("--quick", action="store_true", help="tiny sizes, only to see that everything runs")
    add("--report", action="store_true", help="run nothing; print and draw the stored results")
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


def run(bench: Bench, names: list[str], file: Path) -> dict[str, Record]:
    """Saves after each scenario, so that a later failure loses nothing."""
    done = {}
    for name in names:
        print(f"== {name}", file=sys.stderr)
        started, circumstances = time.monotonic(), environment.describe()
        try:
            with bench.scenario():
                done[name] = Record(SCENARIOS[name](bench), circumstances)
        except (BenchmarkError, duckdb.Error, subprocess.SubprocessError) as error:
            print(f"{name} failed: {error}", file=sys.stderr)
            continue
        stored = results.load(file) | done
        results.save(file, {known: stored[known] for known in SCENARIOS if known in stored})
        print(f"   took {time.monotonic() - started:.0f} s", file=sys.stderr)
        print(results.markdown({name: done[name]}), flush=True)
    return done


def main() -> None:
    # A relative target folder is relative to where cargo runs.
    target = ROOT / os.environ["CARGO_TARGET_DIR"]
    options = parse(target)
    file = options.out / "benchmark.json"
    names: list[str] = []
    if options.report:
        records = results.load(file)
        if not records:
            sys.exit(f"benchmark: no results in {file}; run without --report first")
        print(results.markdown(records))
    else:
        names = options.scenarios or list(SCENARIOS)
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
            records = run(bench, names, file)
    if "headline" in records and records["headline"].outcome.points:
        file.with_suffix(".svg").write_text(scatter.draw(records["headline"]))
    if "soak" in records:
        file.with_name("soak.svg").write_text(chart.draw_lines(records["soak"]))
    if failed := [name for name in names if name not in records]:
        sys.exit(f"benchmark: failed, with any earlier results kept: {', '.join(failed)}")


if __name__ == "__main__":
    main()
