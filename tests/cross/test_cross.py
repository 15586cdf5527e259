"""An AArch64 build reads x86-64 traces with the same results. scripts/test-cross runs this."""

import os
from pathlib import Path

import pytest

from harness import FIXTURES, MEMTICK, run

CROSS = ["qemu-aarch64", os.environ["CROSS_MEMTICK"]]
# By default it is that of the machine at hand.
TLBS = [f"--TLB_{name}_{key}" for name in ("L1I", "L1D", "L2") for key in ("entries=64", "assoc=4")]
GEOMETRY = [f"--config={FIXTURES / 'two_cores.conf'}", *TLBS]
COMMANDS = [
    ["info", "--json=-"],
    ["dump", "--events"],
    ["dump", "--format=csv", "--instructions"],
    ["sim", "--json=-", *GEOMETRY],
    ["heap", "--json=-"],
    ["heap", "--json=-", "--accesses"],
]


def check_same(trace, commands=COMMANDS):
    for command in commands:
        native, cross = (run(*memtick, *command, trace) for memtick in ([MEMTICK], CROSS))
        assert len(native.stdout) > 100
        assert cross.stdout.splitlines() == native.stdout.splitlines(), command


@pytest.mark.parametrize("name", ["version-1.mtk", "version-1-zstd.mtk", "version-2.mtk"])
def test_stored_traces(name):
    check_same(FIXTURES / name)


def test_threads_that_share(memtick, build):
    memtick.record(build("sim/two_workers.c"), "reused", "together", 20000)
    check_same("trace.mtk")


def test_a_real_program(memtick):
    memtick.record("sqlite3", ":memory:", "select count(*) from pragma_function_list")
    check_same("trace.mtk", [command for command in COMMANDS if command[0] != "dump"])
    for name, command in ("native", [MEMTICK]), ("cross", CROSS):
        run(*command, "export", "--format=champsim", "-o", name, "trace.mtk")
    assert Path("cross").read_bytes() == Path("native").read_bytes()


def test_running_a_program_is_refused():
    assert "only reads traces" in run(*CROSS, "record", "true", status=2).stderr
    assert "only reads traces" in run(*CROSS, "sim", "--", "true", status=125).stderr
