"""What comparisons measure with. Commands run in a scratch directory, with a store of their own."""

import json
import os
import select
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

BENCH = Path(__file__).resolve().parent
MEMTICK = str(Path(os.environ.get("MEMTICK", BENCH.parent / "build" / "memtick")).resolve())
TRACE = Path("trace.mtk")
CACHEGRIND = ["valgrind", "-q", "--tool=cachegrind", "--cache-sim=yes", "--cachegrind-out-file=cachegrind"]
MEMCHECK = ["valgrind", "-q", "--leak-check=full"]
NULGRIND = ["valgrind", "-q", "--tool=none"]

Command = list[str]
Workload = TypeVar("Workload")
Row = tuple[str, dict[str, float]]  # a workload, and its figure under each column's title


class Failed(Exception):
    """A command failed, or printed something other than it does natively."""


@dataclass
class Run:
    seconds: float
    stdout: bytes


def run(command: Command, watch: Callable[[int], None] | None = None) -> Run:
    """`watch` gets the pid about every 2% of the time so far."""
    with open("stdout", "wb") as stdout, open("stderr", "wb") as stderr:
        started = time.perf_counter()
        try:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
        except OSError as reason:
            raise Failed(reason) from None
        ended = os.pidfd_open(process.pid)
        while not select.select([ended], [], [], (time.perf_counter() - started) / 50 if watch else None)[0]:
            if watch:
                watch(process.pid)
        seconds = time.perf_counter() - started
        if watch:
            watch(process.pid)
        os.close(ended)
    if process.wait():
        raise Failed(f"{command} ended with {process.returncode}: {Path('stderr').read_bytes()[-400:]!r}")
    return Run(seconds, Path("stdout").read_bytes())


def record(program: Command, *flags: str) -> Command:
    return [MEMTICK, "record", "-o", str(TRACE), *flags, "--", *program]


def check(program: Command, *flags: str) -> Command:
    return [MEMTICK, "check", "-q", *flags, "--", *program]


def simulate(program: Command) -> Command:
    return [MEMTICK, "sim", "--", *program]


def empty_store() -> None:
    shutil.rmtree(os.environ["MEMTICK_STORE"], ignore_errors=True)


def info() -> Any:
    """The totals of the latest recording."""
    run([MEMTICK, "info", "--json=info.json", str(TRACE)])
    return json.loads(Path("info.json").read_text())


def build(name: str, *flags: str) -> Command:
    """Compile bench/programs/NAME.c."""
    run(["gcc", "-O2", "-g", "-pthread", str(BENCH / "programs" / f"{name}.c"), "-o", name, *flags])
    return [f"./{name}"]


def build_decoder() -> Command:
    library = Path(MEMTICK).parent / "src" / "api"
    return build("decode", f"-I{BENCH.parent}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-lmemtick")


@dataclass
class Bench:
    repeats: int
    only: list[str]
    peers: bool

    def chosen(self, workloads: dict[str, Workload]) -> list[tuple[str, Workload]]:
        return [(name, program) for name, program in workloads.items() if name in (self.only or workloads)]

    def side_by_side(self, native: Command, *ours: Command) -> tuple[float, ...]:
        """The median seconds of each, run in turns after a run that warms the store."""
        wanted = run(native).stdout
        for command in ours:
            if run(command).stdout != wanted:
                raise Failed(f"{command} printed something other than natively")
        turns = [[run(command).seconds for command in (native, *ours)] for _ in range(self.repeats)]
        return tuple(statistics.median(seconds) for seconds in zip(*turns))

    def peer(self, title: str, command: Command, native_seconds: float) -> dict[str, float]:
        """A column with another tool's slowdown, from one run."""
        return {title: run(command).seconds / native_seconds} if self.peers else {}
