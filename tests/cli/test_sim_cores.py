"""memtick sim on a run that is long enough to be divided among cores."""

import os

import pytest
from harness import PROGRAMS

CORES = sorted(os.sched_getaffinity(0))
CHASES = 400 * 2 * 8192
pytestmark = pytest.mark.skipif(len(CORES) < 2, reason="needs a second core")


@pytest.fixture
def program(build):
    plugins = [
        build("sim/phases.c", "-shared", "-fPIC", f"-DPLUGIN={name}", name=f"{name}.so")
        for name in ("first", "second")
    ]
    return [build("sim/phases.c"), *plugins, plugins[0]]


def test_the_results_do_not_depend_on_the_cores(memtick, program):
    memtick.record(*program)
    assert memtick.info()["log_bytes"] > 32 << 20, "too short for speculative workers to start"
    alone = memtick.json("sim", "trace.mtk", prefix=["taskset", "-c", str(CORES[0])])
    assert memtick.json("sim", "trace.mtk") == alone
    assert alone["complete"] and alone["levels"]["L1D"]["misses"] > 3 * CHASES


def test_a_live_run_loses_no_access_and_no_name(memtick, program):
    results = memtick.json("sim", "-L1D_size", "32K", "-L1D_assoc", "8", "--", *program)
    source = (PROGRAMS / "sim/phases.c").read_text().splitlines()
    lines = [row for row in results["lines"] if row["file"].endswith("phases.c")]
    (chase,) = [row for row in lines if "CHASE" in source[row["line"] - 1]]
    assert chase["reads"] == 4 * CHASES
    assert chase["misses"]["L1D"] == pytest.approx(4 * CHASES, rel=0.01)
    reads = {row["function"]: row["reads"] for row in results["functions"]}
    assert reads["first"] == 2 * reads["second"] > 2 * CHASES
    assert (results["sharing"][0]["object"], results["sharing"][0]["kind"]) == ("counters", "false")
