"""Measures memtick beside native runs and other tools, in one run.

Each file in bench/comparisons is one comparison: its docstring is the title, and its `compare` yields rows.
"""

import argparse
import importlib
import os
import statistics
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from measure import BENCH, Bench, Failed, Row
from workloads import write_inputs


def cell(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:#.3g}".rstrip(".")


def print_table(rows: Iterable[Row]) -> None:
    """Print Markdown a row at a time, then the geometric mean of each column."""
    columns: dict[str, list[float]] = {}

    def line(name: str, cells: Iterable[str]) -> None:
        padded = (text.rjust(max(len(title), 6)) for title, text in zip(columns, cells))
        print(f"| {name:16} |", " | ".join(padded), "|", flush=True)

    for name, figures in rows:
        if not columns:
            columns = {title: [] for title in figures}
            line("", columns)
            line("-" * 16, ("-" * (max(len(title), 6) - 1) + ":" for title in columns))
        line(name, map(cell, figures.values()))
        for title, value in figures.items():
            columns[title].append(value)
    if columns and all(len(values) > 1 and min(values) > 0 for values in columns.values()):
        line("geometric mean", (cell(statistics.geometric_mean(values)) for values in columns.values()))


def main() -> int:
    known = sorted(path.stem for path in (BENCH / "comparisons").glob("*.py"))
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="COMPARISON", help=f"{', '.join(known)}; default: all")
    parser.add_argument("--repeats", type=int, default=3, help="runs behind each median")
    parser.add_argument("--only", action="append", default=[], metavar="WORKLOAD", help="may be repeated")
    parser.add_argument("--no-peers", action="store_true", help="leave out the other tools, which are slow")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no comparison {', '.join(unknown)}; there are {', '.join(known)}")

    status = 0
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.update(MEMTICK_STORE=str(Path("store").resolve()), LC_ALL="C", PYTHONHASHSEED="0")
        write_inputs()
        for name in options.names or known:
            comparison = importlib.import_module(f"comparisons.{name}")
            print(f"\n{name}: {comparison.__doc__}\n")
            try:
                print_table(comparison.compare(Bench(options.repeats, options.only, not options.no_peers)))
            except Failed as reason:
                print(f"failed: {reason}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
