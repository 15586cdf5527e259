"""Many runs, threads, children and accesses, in flat memory."""

import re
import time
from pathlib import Path

import pytest

from harness import finish

MIB_LIMIT = 256


def watch(process):
    """Wait for a memtick command, and return the peak resident MiB of its own process."""
    peak, started = 0, time.monotonic()
    while process.poll() is None:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = int(found[1]) // 1024 if found else peak
        time.sleep(0.02)
    result = finish(process)
    assert result.status == 0, result.stderr
    print(f"{' '.join(process.args[1:])}: {time.monotonic() - started:.1f} s, {peak} MiB")
    return peak


def record_and_read(memtick, *program):
    recording = watch(memtick.start("record", "-o", "trace.mtk", "--", *program))
    reading = watch(memtick.start("info", "--json=info.json", "trace.mtk"))
    info = memtick.info()
    Path("trace.mtk").unlink()
    assert info["complete"]
    return info, max(recording, reading)


def test_64_runs_on_a_cold_store(cold_memtick):
    program = ["/usr/bin/python3", "-S", "-c", "print(6 * 7)"]
    runs = [cold_memtick.start("record", "-o", f"{n}.mtk", "--", *program) for n in range(64)]
    for n, process in enumerate(runs):
        result = finish(process, timeout=900)
        assert (result.status, result.stdout) == (0, "42\n"), result.stderr
        assert cold_memtick.info(f"{n}.mtk")["complete"]


@pytest.mark.parametrize("way", ["together", "in-turn"])
def test_2000_threads(memtick, build, way):
    info, peak = record_and_read(memtick, build("record/scale.c"), f"threads-{way}", 2000)
    assert info["threads"] == 2001 and peak < MIB_LIMIT


@pytest.mark.parametrize("way", ["together", "in-turn"])
def test_1000_children(memtick, build, way):
    info, peak = record_and_read(memtick, build("record/scale.c"), f"children-{way}", 1000)
    assert info["processes"] == 1001 and peak < MIB_LIMIT


def test_10_billion_accesses(memtick, build):
    program = build("record/scale.c")
    _, shorter = record_and_read(memtick, program, "accesses", 10**9)
    info, peak = record_and_read(memtick, program, "accesses", 10**10)
    assert info["reads"] + info["writes"] == pytest.approx(10**10, abs=10**6)
    assert peak < min(MIB_LIMIT, shorter + 32)
