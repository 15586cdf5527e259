"""gdb sees the program's own frames, registers and variables: at an error under check, and in a core file."""

import re
import resource
import signal
from pathlib import Path

import pytest

from harness import finish, run

PROGRAM = """
    #include <pthread.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    struct job { int size, unset; };
    static volatile int started;
    static void *sleep_for_ever(void *name) { __sync_fetch_and_add(&started, 1); for (;;) pause(); }
    static void *spin_for_ever(void *name) { __sync_fetch_and_add(&started, 1); for (;;) continue; }
    static void work(struct job *job, const char *ending) {
        int doubled = 2 * job->size;
        if (*ending == 's') *(volatile int *)8 = doubled;
        if (*ending == 'a') abort();
        if (job->unset) getpid();
        job[1].size = 1;
        printf("%d", job->size);
    }
    int main(int argc, char **argv) {
        pthread_t thread;
        pthread_create(&thread, NULL, sleep_for_ever, "sleeper");
        pthread_create(&thread, NULL, spin_for_ever, "spinner");
        while (started < 2) continue;
        struct job *job = malloc(sizeof *job);
        job->size = 21;
        work(job, argv[1]);
        free(job);
    }"""


def gdb(*arguments, commands):
    flags = [word for command in commands for word in ("-ex", command)]
    quiet = ["-q", "-nx", "-batch", "-iex", "set debuginfod enabled off"]
    return run("gdb", *quiet, *arguments, *flags, status=None)


def stopped_at_error(memtick, program, number, ending="none"):
    process = memtick.start("check", "-q", "--leak-check=no", f"--vgdb-error={number}", program, ending)
    for line in process.stderr:
        if command := re.search(r"'(target remote (.*))'", line):
            assert Path(command[2]).parent.stat().st_mode & 0o077 == 0
            return process, command[1]
    raise AssertionError("it never stopped")


def test_gdb_attaches_at_each_error(memtick, build_text):
    process, attach = stopped_at_error(memtick, build_text(PROGRAM, "-O0"), 1)
    commands = ["bt", "p doubled", "thread apply all bt", "set var job->size = 5", "c", "frame", "c"]
    shown = gdb(commands=[attach, *commands]).stdout
    assert re.search(r"#0 .*work \(job=0x\w+, ending=0x\w+ \"none\"\).*\n#1 .* main ", shown)
    assert "$1 = 42" in shown and "sleep_for_ever" in shown and "spin_for_ever" in shown
    assert shown.index("if (job->unset)") < shown.index("job[1].size = 1") < shown.index("exited normally")
    result = finish(process)
    assert (result.status, result.stdout) == (0, "5")
    assert not Path(attach.split()[-1]).parent.exists()


def test_earlier_errors_pass_and_the_program_goes_on_once_gdb_leaves(memtick, build_text):
    process, attach = stopped_at_error(memtick, build_text(PROGRAM, "-O0"), 2)
    assert "job[1].size = 1" in gdb(commands=[attach, "frame"]).stdout
    assert finish(process).stdout == "21"


def test_gdb_attaches_at_a_crash(memtick, build_text):
    process, attach = stopped_at_error(memtick, build_text(PROGRAM, "-O0"), 99, "abort")
    assert re.search(r"abort .*\n#\d .* work ", gdb(commands=[attach, "bt"]).stdout)
    assert finish(process).status == -signal.SIGABRT


def test_a_process_that_waits_for_gdb_can_be_ended(memtick, build_text):
    process, _ = stopped_at_error(memtick, build_text(PROGRAM, "-O0"), 1)
    process.terminate()
    assert finish(process).status == -signal.SIGTERM


@pytest.mark.skipif(
    Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core"
    or not resource.getrlimit(resource.RLIMIT_CORE)[1],
    reason="core files go elsewhere",
)
@pytest.mark.parametrize("command", ["record", "check"])
@pytest.mark.parametrize("ending, number", [("segv", signal.SIGSEGV), ("abort", signal.SIGABRT)])
def test_core_file_shows_the_program(memtick, build_text, command, ending, number):
    program = build_text(PROGRAM, "-O0")
    allow_cores = ["sh", "-c", 'ulimit -c "$(ulimit -Hc)" && exec "$@"', "-"]
    memtick(command, "--", *allow_cores, program, ending, status=-number)
    (core,) = Path().glob("core*")
    commands = ["frame function work", "p doubled", "p job->size", "thread apply all bt"]
    shown = gdb(program, core, commands=commands).stdout
    assert f"terminated with signal {number.name}" in shown and "$1 = 42" in shown and "$2 = 21" in shown
    assert re.search(r"sleep_for_ever \(name=0x\w+\)", shown) and "spin_for_ever" in shown
