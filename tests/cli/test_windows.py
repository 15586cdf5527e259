"""Recording only a part of a run."""

import signal
import subprocess
from pathlib import Path

import pytest

from harness import PROGRAMS, finish, run, start, wait_until
from programs import arena_offsets, build_variant


@pytest.mark.parametrize(
    "flags, wanted",
    [
        (["--only-in=chosen"], [1, 2, 7]),
        (["--only-in=chosen", "--time=exact"], [1, 2, 7]),
        (["--only-in=in_library"], [4, 5, 6]),
        (["--only-in=chosen", "--only-in=callback"], [1, 2, 5, 7]),
        (["--module=libpart*"], [4, 6]),
        (["--module=windows", "--only-in=in_library"], [5]),
        (["--start-paused"], [8]),
    ],
    ids=lambda value: " ".join(map(str, value)),
)
def test_chosen_part(cold_memtick, flags, wanted):
    program = build_variant("record/windows.c")
    for _ in ("empty store", "full store"):
        cold_memtick.record(program, flags=flags)
        assert arena_offsets(cold_memtick) == wanted


def test_exception_through_a_module_that_is_left_out(memtick):
    program = build_variant("same/exceptions.cpp")
    assert memtick.record(program, flags=["--module=exceptions"]).stdout == run(program).stdout


def test_macros_do_nothing_untraced():
    run(build_variant("record/windows.c"))


@pytest.mark.parametrize(
    "compiler", [["gcc", "-std=c99"], ["g++", "-xc++"], ["clang"]], ids=lambda words: words[0]
)
def test_header_stands_alone(compiler):
    header = PROGRAMS.parents[1] / "include" / "memtick" / "annotate.h"
    Path("a.c").write_text(f'#include "{header}"\nint main(void) {{ MEMTICK_START(); MEMTICK_STOP(); }}\n')
    run(*compiler, "-Wall", "-Wextra", "-Wpedantic", "-Werror", "a.c")
    run("./a.out")


@pytest.mark.parametrize("flag", ["--only-in=no_such_function", "--module=no_such_module"])
def test_window_that_never_opens_is_reported(memtick, flag):
    assert flag.split("=")[1] in memtick.record("true", flags=[flag]).stderr


def test_instruction_counts(memtick, build):
    """The program writes byte N with its instruction 4 N + 2. A window may be late by a stretch of log."""
    program = build("record/counted.c", "-nostdlib", "-static", "-Wl,-Tbss=0x10000000")
    memtick.record(program, flags=["--skip-instructions=100000", "--max-instructions=80000"])
    written = [int(row["addr"], 16) - 0x10000000 for row in memtick.accesses()]
    assert written == list(range(written[0], written[-1] + 1))
    assert abs(written[0] - 25_000) <= 600 and abs(len(written) - 20_000) <= 600


def test_window_from_another_shell(memtick):
    program = build_variant("record/stages.c")
    process = memtick.start("record", "-o", "trace.mtk", "--start-paused", "--", program, fed=True)
    process.stdout.readline()
    for command in ("start", None, "stop", "start", "stop", None):
        print(file=process.stdin, flush=True)
        pid = process.stdout.readline().strip()
        if command:
            memtick("window", pid, command)
    assert finish(process, "").status == 0
    assert arena_offsets(memtick) == [1, 2, 4]


def test_window_waits_for_the_run(memtick):
    process = memtick.start("record", "-o", "trace.mtk", "--start-paused", "--", "cat", fed=True)
    print(file=process.stdin, flush=True)
    process.stdout.readline()
    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: "(stopped)" in Path(f"/proc/{process.pid}/status").read_text())
    window = memtick.start("window", process.pid, "start")
    with pytest.raises(subprocess.TimeoutExpired):
        window.wait(0.3)
    process.send_signal(signal.SIGCONT)
    assert finish(window).status == finish(process, "").status == 0


def test_window_of_a_process_that_is_not_traced(memtick):
    bystander = start(["cat"], fed=True)
    assert str(bystander.pid) in memtick("window", bystander.pid, "start", status=1).stderr
    assert finish(bystander, "unharmed").stdout == "unharmed"


@pytest.mark.parametrize("flag, kept", [("--max-size=4M", [0]), ("--keep-last=4M", [1])])
def test_size_limits(memtick, flag, kept):
    result = memtick.record(build_variant("record/noisy_then_crash.c"), flags=[flag], status=-signal.SIGABRT)
    assert result.stdout.endswith("finished\n")
    assert 1 << 20 < Path("trace.mtk").stat().st_size <= 5 << 20
    assert arena_offsets(memtick) == kept and memtick.info()["complete"]


@pytest.mark.parametrize("name, wanted", [("space::Part::touch", [8, 16]), ("cloned", [24]), ("touch", [])])
def test_function_named_as_in_the_source(memtick, build, tmp_path, name, wanted):
    source = tmp_path / "named.cpp"
    source.write_text(
        """
        #include <sys/mman.h>
        static volatile char *const arena = (char *)0x200000000000;
        namespace space { struct Part {
            __attribute__((noipa)) static void touch(int at) { arena[at] = 1; }
            __attribute__((noipa)) static void touch(long at) { arena[at] = 2; }
        }; }
        __attribute__((noinline)) static void cloned(int at, int unused) { arena[at] = 3; }
        int main(int count, char **) {
            mmap((void *)arena, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
            arena[0] = 0, space::Part::touch(8), space::Part::touch(16L), cloned(24, count);
        }
        """
    )
    traced = memtick.record(build(source), flags=[f"--only-in={name}"])
    rows = memtick.accesses("--addr=0x200000000000-0x200000001000")
    assert [int(row["addr"], 16) % 4096 for row in rows] == wanted
    assert ("no module has a function" in traced.stderr) == (not wanted)


def test_warning_with_stderr_closed_stays_out_of_the_trace(memtick):
    memtick.record("true", flags=["--only-in=absent"], prefix=["sh", "-c", 'exec "$@" 2>&-', "-"])
    assert memtick.info()["complete"] and b"no module has" not in Path("trace.mtk").read_bytes()
