"""What comparisons measure with. Commands run in a scratch directory, with a store of their own."""

import contextlib
import json
import os
import re
import select
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
MEMTICK = str(Path(os.environ.get("MEMTICK", BENCH.parent / "build" / "memtick")).resolve())
TRACE = Path("trace.mtk")
CACHEGRIND = ["valgrind", "-q", "--tool=cachegrind", "--cache-sim=yes", "--cachegrind-out-file=cachegrind"]
MEMCHECK = ["valgrind", "-q", "--undef-value-errors=no", "--leak-check=full"]
NULGRIND = ["valgrind", "-q", "--tool=none"]

Command = list[str]
Row = tuple[str, dict[str, float]]  # a workload, and its figure under each column's title


class Failed(Exception):
    """A command failed, or printed something other than it does natively."""


@dataclass
class Run:
    seconds: float
    stdout: bytes
    own_mib: float  # the first process's peak resident size: under memtick, the host's


def resident_peak_mib(pid: int) -> float:
    with contextlib.suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) / 1024
    return 0


def run(command: Command) -> Run:
    with open("stdout", "wb") as stdout, open("stderr", "wb") as stderr:
        started, own_mib = time.perf_counter(), 0.0
        try:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
        except OSError as reason:
            raise Failed(reason) from None
        ended = os.pidfd_open(process.pid)
        while not select.select([ended], [], [], 0.02)[0]:
            own_mib = max(own_mib, resident_peak_mib(process.pid))
        seconds = time.perf_counter() - started
        os.close(ended)
    if process.wait():
        raise Failed(f"{command} ended with {process.returncode}: {Path('stderr').read_bytes()[-400:]!r}")
    return Run(seconds, Path("stdout").read_bytes(), own_mib)


def record(program: Command, *flags: str) -> Command:
    return [MEMTICK, "record", "-o", str(TRACE), *flags, "--", *program]


def check(program: Command, *flags: str) -> Command:
    return [MEMTICK, "check", "-q", *flags, "--", *program]


def info() -> Any:
    """The totals of the latest recording."""
    run([MEMTICK, "info", "--json=info.json", str(TRACE)])
    return json.loads(Path("info.json").read_text())


def build(name: str, *flags: str) -> Command:
    """Compile bench/programs/NAME.c."""
    run(["gcc", "-O2", "-g", "-pthread", str(BENCH / "programs" / f"{name}.c"), "-o", name, *flags])
    return [f"./{name}"]


@dataclass
class Bench:
    repeats: int
    only: list[str]
    peers: bool

    def chosen(self, workloads: dict[str, Command]) -> list[tuple[str, Command]]:
        return [(name, program) for name, program in workloads.items() if name in (self.only or workloads)]

    def side_by_side(self, native: Command, ours: Command) -> tuple[float, float]:
        """The median seconds of each, run in turns after a run that warms the store."""
        if run(native).stdout != run(ours).stdout:
            raise Failed(f"{ours} printed something other than natively")
        turns = [(run(native).seconds, run(ours).seconds) for _ in range(self.repeats)]
        return statistics.median(turn[0] for turn in turns), statistics.median(turn[1] for turn in turns)

    def peer(self, title: str, command: Command, native_seconds: float) -> dict[str, float]:
        """A column with another tool's slowdown, from one run."""
        return {title: run(command).seconds / native_seconds} if self.peers else {}
