"""Work for each of memtick's own threads. scripts/test-threads runs it under ThreadSanitizer."""

import pytest

from harness import MEMTICK, run

XZ = ["sh", "-c", "xz -T2 -0 --block-size=100k -c /usr/bin/bash >/dev/null"]
GZIP = ["sh", "-c", "exec gzip -1 -c /usr/bin/git >/dev/null"]


def test_the_build_is_instrumented():
    assert "__tsan_init" in run("nm", MEMTICK).stdout


def test_compressors_and_readers(memtick):
    memtick.record(*XZ)
    assert memtick.info()["complete"]
    assert memtick.json("heap", "trace.mtk")["allocations"] > 0


@pytest.mark.parametrize("program", [XZ, GZIP], ids=["ordered threads", "speculative workers"])
def test_live_simulation(memtick, program):
    assert memtick.json("sim", "--", *program)["complete"]


def test_report(memtick, build):
    memtick("report", "--", build("sim/two_workers.c"), "reused", "together", 100000)


def test_parallel_translation(cold_memtick):
    cold_memtick("prepare", "ls")
    assert len(cold_memtick.json("store", "list")["images"]) > 2


@pytest.mark.parametrize("tool", ["check", "heap"])
def test_live_tools(memtick, tool):
    assert memtick.json(tool, "--", "ls")["complete"]
