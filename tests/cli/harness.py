"""Runs memtick and the programs under test, always with a time limit."""

import contextlib
import csv
import json
import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"
FIXTURES = ROOT / "tests" / "fixtures"
MEMTICK = Path(os.environ.get("MEMTICK", ROOT / "build" / "memtick")).resolve()
TIMEOUT = 120
SANITIZER_REPORTS = [
    "ERROR: AddressSanitizer",
    "ERROR: LeakSanitizer",
    "UndefinedBehaviorSanitizer",
    "WARNING: ThreadSanitizer",
]


@dataclass
class Result:
    status: int  # negative for a signal
    stdout: str
    stderr: str


def start(command, **options):
    """Start a command in a process group of its own, with pipes for its output."""
    stdin = subprocess.PIPE if options.pop("fed", False) else subprocess.DEVNULL
    defaults = dict(stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE, errors="surrogateescape")
    return subprocess.Popen([str(word) for word in command], start_new_session=True, **defaults | options)


def kill_group(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def finish(process, input=None, timeout=TIMEOUT):
    """Read a started command's output to its end. One that overruns is killed, and the test fails."""
    try:
        stdout, stderr = process.communicate(input, timeout)
    except subprocess.TimeoutExpired:
        kill_group(process)
        process.wait()
        raise AssertionError(f"no end after {timeout} s: {process.args}") from None
    for report in SANITIZER_REPORTS:
        assert report not in (stderr or ""), stderr
    return Result(process.returncode, stdout, stderr)


def run(*command, status=0, input=None, timeout=TIMEOUT, **options):
    """Run a command and check its exit status, unless `status` is None."""
    result = finish(start(command, fed=input is not None, **options), input, timeout)
    assert status in (None, result.status), f"{command} ended with {result.status}:\n{result.stderr}"
    return result


def commands():
    """The names that `memtick --help` lists."""
    listed = re.findall(r"^  (\w+) ", run(MEMTICK, "--help").stdout, re.MULTILINE)
    return [name for name in listed if name != "help"]


def wait_until(condition, timeout=TIMEOUT):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(0.02)


class Memtick:
    """memtick with a store of its own. Calling it takes the arguments and options of `run`."""

    def __init__(self, store):
        self.store = Path(store)

    def environment(self, more=None):
        return os.environ | {"MEMTICK_STORE": str(self.store)} | (more or {})

    def __call__(self, *arguments, env=None, prefix=(), **options):
        return run(*prefix, MEMTICK, *arguments, env=self.environment(env), **options)

    def start(self, *arguments, env=None, prefix=(), **options):
        return start([*prefix, MEMTICK, *arguments], env=self.environment(env), **options)

    def record(self, *program, flags=(), trace="trace.mtk", **options):
        return self("record", "-o", trace, *flags, "--", *program, **options)

    def json(self, command, *arguments, **options):
        """What a command writes for --json."""
        output = Path("out.json").resolve()
        output.unlink(missing_ok=True)
        self(command, f"--json={output}", *arguments, **options)
        return json.loads(output.read_text())

    def info(self, trace="trace.mtk"):
        return self.json("info", trace)

    def accesses(self, *filters, trace="trace.mtk"):
        """The rows of `dump --format=csv`, as dictionaries."""
        return list(csv.DictReader(self("dump", "--format=csv", *filters, trace).stdout.splitlines()))


def compile_program(source, output, *flags):
    """Build one C or C++ file. Later flags win, so `flags` may change the optimisation level."""
    compiler = "g++" if Path(source).suffix == ".cpp" else "gcc"
    headers = [f"-I{ROOT / 'include'}", f"-I{PROGRAMS}"]
    command = [compiler, "-O2", "-g", "-pthread", "-D_GNU_SOURCE", *headers, source, "-o", output, *flags]
    run(*command, cwd=Path(output).parent)
    return Path(output)
