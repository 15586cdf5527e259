"""a suite of 200 short clang runs under the heap checker, from an empty store and from a prepared one"""

import math
import os
import statistics
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from measure import MEMCHECK, MEMTICK, Bench, Command, Failed, Row, check, empty_store, run

RUNS = 200
PEER_STEP = 27  # Memcheck takes seconds a run, so it gets a sample
SOURCES = [
    "int f(int x) {{ return x * {0} + 1; }}",
    "long f(long *a, int n) {{ long s = 0; while (n--) s += a[n] % {0}; return s; }}",
    "struct p {{ double x, y; }}; double f(struct p *p) {{ return p->x * p->y / {0}; }}",
    "int f(int x) {{ switch (x) {{ case 0: return {0}; case 1: return 7; default: return f(x - 2) + 1; }} }}",
    'int g(const char *); int f(int x) {{ return x > {0} ? g("large") : g("small"); }}',
]
LEVELS = ["-O0", "-O1", "-O2", "-Os"]


def write_suite() -> list[Command]:
    for number in range(RUNS):
        Path(f"case{number}.c").write_text(SOURCES[number % len(SOURCES)].format(number + 2))
    return [["clang", LEVELS[case % len(LEVELS)], "-S", f"case{case}.c", "-o", "-"] for case in range(RUNS)]


def checked_seconds(suite: list[Command], outputs: list[bytes]) -> list[float]:
    runs = [run(check(command, "--error-exitcode=1")) for command in suite]
    if [each.stdout for each in runs] != outputs:
        raise Failed("clang printed something other than natively")
    return [each.seconds for each in runs]


def runs_to_pay_off(setup: float, seconds: list[float], peer_seconds: float) -> float:
    """The first count of runs at which the total is below Memcheck's."""
    totals = enumerate(accumulate(seconds), 1)
    return next((count for count, total in totals if setup + total < count * peer_seconds), math.inf)


def compare(bench: Bench) -> Iterator[Row]:
    suite, store = write_suite(), Path(os.environ["MEMTICK_STORE"])
    native = [run(command) for command in suite]
    sample = suite[::PEER_STEP] if bench.peers else []
    peer = statistics.mean(run(MEMCHECK + command).seconds for command in sample) if sample else 0
    for name in ["empty store", "prepared"]:
        empty_store()
        setup = run([MEMTICK, "prepare", "--tool=check", "clang"]).seconds if name == "prepared" else 0
        seconds = checked_seconds(suite, [each.stdout for each in native])
        figures = {
            "native s": sum(each.seconds for each in native),
            "prepare s": setup,
            "memtick s": sum(seconds),
            "store MiB": sum(file.stat().st_blocks for file in store.rglob("*")) / 2048,
        }
        if peer:
            figures["Memcheck s, sampled"] = peer * RUNS
            figures["runs to pay off"] = runs_to_pay_off(setup, seconds, peer)
        yield name, figures
