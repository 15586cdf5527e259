"""Nothing is lost when the program, memtick or the disk fails, and what cannot be traced is named."""

import os
import select
import signal
from pathlib import Path

import pytest

from harness import MEMTICK, finish, run, wait_until
from programs import CPU_FLAGS, EXIT_SKIP, arena_offsets, build_variant

EVERY_STORE = list(range(0, 12000, 4))  # those of record/sudden_end.c


def start_recording(memtick, *program):
    process = memtick.start("record", "-o", "trace.mtk", "--", *program, fed=True)
    process.stdout.readline()  # the arena
    return process


def segments_made_by(pid):
    rows = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]]
    return [row for row in rows if int(row[4]) == pid]


@pytest.mark.parametrize(
    "way, status, said",
    [("exit", 3, "3"), ("exec", 0, "0"), ("abort", -6, "ABRT"), ("kill", -9, "KILL"), ("crash", -11, "SEGV")],
)
def test_program_ends_while_threads_run(memtick, way, status, said):
    memtick.record(build_variant("record/sudden_end.c"), way, status=status)
    info = memtick.info()
    assert info["complete"] and info["threads"] == 3
    assert sorted(arena_offsets(memtick)) == EVERY_STORE
    assert said in memtick("info", "trace.mtk").stdout


@pytest.mark.parametrize(
    "whom, number", [("program", signal.SIGKILL), ("group", signal.SIGINT), ("memtick", signal.SIGTERM)]
)
def test_signal_from_outside(memtick, whom, number):
    process = start_recording(memtick, build_variant("record/sudden_end.c"), "wait")
    program = int(process.stdout.readline())
    os.kill({"program": program, "group": -process.pid, "memtick": process.pid}[whom], number)
    assert finish(process).status == -number
    assert memtick.info()["complete"]
    assert sorted(arena_offsets(memtick)) == EVERY_STORE


@pytest.mark.parametrize("whom", ["group", "memtick"])
def test_signal_is_handled_once(memtick, build_text, whom):
    program = build_text(
        """
        #include <signal.h>
        #include <unistd.h>
        static volatile int count;
        static void note(int number) { count++; }
        int main(void) {
            signal(SIGINT, note);
            if (write(1, "\\n", 1) != 1) return 99;
            while (!count) continue;
            for (int i = 0; i < 20; i++) usleep(10000);
            return count;
        }
        """
    )
    process = start_recording(memtick, program)
    os.kill(-process.pid if whom == "group" else process.pid, signal.SIGINT)
    assert finish(process).status == 1


@pytest.mark.unsanitized
def test_earlier_child_that_waits_for_memtick(memtick):
    redirected = ["bash", "-c", 'exec "$@" 2> >(cat)', "-"]
    traced = memtick.record("sh", "-c", "(sleep 0.2; echo late >&2) & exit 3", prefix=redirected, status=3)
    assert traced.stdout == "late\n" and memtick.info()["complete"]


def test_memtick_killed(memtick):
    process = start_recording(memtick, build_variant("record/stages.c"))
    for _ in range(6):
        print(file=process.stdin, flush=True)
        process.stdout.readline()
    wait_until(lambda: arena_offsets(memtick))
    process.kill()
    finish(process, "\n" * 20, timeout=30)  # the pipes close only once the program has ended too
    offsets = arena_offsets(memtick)
    assert offsets == list(range(len(offsets))) and not memtick.info()["complete"]
    assert memtick("info", "trace.mtk").stderr
    wait_until(lambda: not segments_made_by(process.pid))


def test_file_size_limit(memtick):
    program = build_variant("record/stages.c")
    memtick.record(program, input="\n")
    result = memtick.record(program, input="\n" * 10, prefix=["prlimit", "--fsize=6000000"], status=125)
    assert "File too large" in result.stderr and result.stdout.endswith("finished\n")
    info = memtick.info()
    assert not info["complete"] and info["writes"] > 100_000


def test_output_on_a_full_device(memtick):
    assert "No space left" in memtick.record("true", trace="/dev/full", status=125).stderr


def on_small_disk(memtick, size, script):
    """Run a shell script with a small file system at disk/ and memtick as $0."""
    Path("disk").mkdir()
    if run("unshare", "-rm", "mount", "-t", "tmpfs", "none", "disk", status=None).status:
        pytest.skip("no mount namespaces here")
    script = f"mount -t tmpfs -o size={size},mode=700 none disk; {script}"
    return run("unshare", "-rm", "sh", "-c", script, MEMTICK, env=memtick.environment(), status=None)


def test_disk_fills_under_the_trace(memtick):
    program = build_variant("record/stages.c")
    script = f'yes | head | "$0" record -o disk/t -- {program}; s=$?; cp disk/t trace.mtk; exit $s'
    result = on_small_disk(memtick, "3m", script)
    assert result.status == 125 and "No space left" in result.stderr and result.stdout.endswith("finished\n")
    info = memtick.info()
    assert not info["complete"] and info["writes"] > 100_000


def test_disk_fills_under_the_store(memtick):
    result = on_small_disk(memtick, "64k", 'MEMTICK_STORE=$PWD/disk "$0" record -o trace.mtk -- echo hello')
    assert (result.status, result.stdout) == (0, "hello\n")
    assert "No space left" in result.stderr and "translated again in each run" in result.stderr
    info = memtick.info()
    assert info["complete"] and not info["gaps"] and info["syscalls"]["write"] == 1


def assert_gap(memtick, result, reason):
    assert reason in result.stderr and reason in memtick("info", "trace.mtk").stdout
    assert memtick.info()["complete"]


def test_32_bit_child_runs_untraced(memtick, build_text):
    code = '__asm__(".globl _start; _start: mov $1, %eax; mov $7, %ebx; int $0x80");'
    script = f"{build_text(code, '-m32', '-nostdlib', '-static')}; echo $?"
    if run("sh", "-c", script).stdout != "7\n":
        pytest.skip("this kernel runs no 32-bit programs")
    result = memtick.record("sh", "-c", script)
    assert result.stdout == "7\n"
    assert_gap(memtick, result, "32-bit")


@pytest.mark.skipif(os.getuid() != 0, reason="only root can make a file of another user")
def test_setuid_child_runs_untraced(memtick):
    run("install", "-o", "65534", "-m", "4755", "/usr/bin/id", "id")
    result = memtick.record("sh", "-c", "./id -u; true")
    assert result.stdout == run("./id", "-u").stdout
    assert_gap(memtick, result, "setuid")


def test_invalid_instruction_faults_as_it_does_natively(memtick, build_text):
    program = build_text('int main(void) { __asm__(".byte 0x06"); }')
    memtick.record(program, status=-signal.SIGILL, prefix=["prlimit", "--core=0"])


@pytest.mark.parametrize(
    "code, reason",
    [
        pytest.param(
            "vpxor %xmm2, %xmm2, %xmm2; vpgatherdd %xmm2, (%eax, %xmm1), %xmm0",
            "cannot be decoded",
            marks=pytest.mark.skipif("avx2" not in CPU_FLAGS, reason="this CPU lacks AVX2"),
        ),
        ("mov %cs, %eax; push %rax; lea 1f(%rip), %rax; push %rax; lretq; 1:", "cannot be followed"),
        ("mov %rsp, %rsi; lodsb %gs:(%rsi), %al", "cannot be followed"),
    ],
    ids=["wrapping gather", "far return", "string through gs"],
)
def test_instruction_that_cannot_be_traced_still_runs(memtick, build_text, code, reason):
    program = build_text(f'int main(void) {{ __asm__("{code}"); return 7; }}')
    assert_gap(memtick, memtick.record(program, status=7), reason)


@pytest.mark.parametrize("arguments", [[], ["lenient"]], ids=["strict", "lenient"])
def test_seccomp_filter(cold_memtick, arguments):
    program = build_variant("record/seccomp.c")
    if run(program, *arguments, status=None).status == EXIT_SKIP:
        pytest.skip("no seccomp here")
    result = cold_memtick.record(program, *arguments)
    assert result.stdout == "finished\n"
    if cold_memtick.info()["writes"] < 20 * 300_000:
        assert not arguments
        assert_gap(cold_memtick, result, "seccomp")


def test_a_stalled_pipe_does_not_outlast_a_second_signal(memtick):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDWR)
    process = memtick.start("record", "-o", "pipe", "--", "sh", "-c", "echo $$ >pid; while :; do :; done")
    wait_until(lambda: Path("pid").exists() and not select.select([], [reader], [], 0)[1])

    def has_ended():
        process.terminate()
        return process.poll() is not None

    wait_until(has_ended, timeout=30)
    os.close(reader)
    assert finish(process).status == -signal.SIGTERM


@pytest.mark.unsanitized
@pytest.mark.parametrize("command", ["sim", "heap", "report"])
def test_running_out_of_memory_is_said(memtick, command):
    memtick.record("ls", "-l", "/usr/bin")
    whole = memtick(command, "trace.mtk").stdout
    results = [
        memtick(command, "trace.mtk", prefix=["prlimit", f"--as={mebibytes << 20}"], status=None)
        for mebibytes in range(26, 170, 9)
    ]
    assert any(result.status for result in results)
    for result in results:
        assert result.status >= 0
        assert "ulimit -v" in result.stderr if result.status else result.stdout == whole


@pytest.mark.parametrize("command", ["sim --json=out", "heap --json=out", "report -o out"])
def test_an_output_past_the_file_size_limit_is_said(memtick, command):
    memtick.record("ls")
    result = memtick(*command.split(), "trace.mtk", prefix=["prlimit", "--fsize=1000"], status=1)
    assert "ulimit -f" in result.stderr and not Path("out").exists()


@pytest.mark.parametrize("command", ["store list", "store path", "--help"])
def test_a_failed_write_to_stdout_is_said(memtick, command):
    with open("/dev/full", "w") as full:
        assert "No space left" in memtick(*command.split(), stdout=full, status=1).stderr


WAITS_FOR_A_PATCH = r"""
#include <stdio.h>
#include <unistd.h>
int value(void);
int main(void) {
    printf("%d %p %d\n", getpid(), value, value());
    fflush(stdout);
    getchar();
    return value() - value();
}"""


@pytest.mark.parametrize(
    "target, reason", [("memory", "was patched from outside"), ("file", "was overwritten")]
)
def test_a_patch_from_outside_the_run_is_named(memtick, build_text, target, reason):
    library = build_text("int value(void) { return 0x1234567; }", "-shared", "-fPIC", name="libvalue.so")
    program = build_text(WAITS_FOR_A_PATCH, library)
    process = memtick.start("record", "-o", "trace.mtk", "--", program, fed=True)
    pid, address, _ = process.stdout.readline().split()
    in_file = library.read_bytes().index(b"\x67\x45\x23\x01")
    path, offset = (library, in_file) if target == "file" else (f"/proc/{pid}/mem", int(address, 16) + 1)
    with open(path, "r+b", buffering=0) as patched:
        os.pwrite(patched.fileno(), b"\x68", offset)
    assert_gap(memtick, finish(process, "\n"), reason)


def test_a_sequence_that_is_not_recognised_is_named(memtick, build_text):
    program = build_text(
        r"""
        #include <sys/rseq.h>
        #include <unistd.h>
        static struct rseq_cs descriptor;
        static const unsigned code[4] = {0, 0x53053053};
        int main(void) {
            struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
            descriptor = (struct rseq_cs){
                .start_ip = (long)code, .post_commit_offset = 1, .abort_ip = (long)&code[2]};
            for (int i = 0; i < 100 && __rseq_size; i++) {
                __atomic_exchange_n(&area->rseq_cs, (long)&descriptor, __ATOMIC_SEQ_CST);
                getppid();
            }
            return __rseq_size ? 0 : 77;
        }"""
    )
    result = memtick.record(program, status=None)
    if result.status == EXIT_SKIP:
        pytest.skip("this kernel has no rseq")
    assert_gap(memtick, result, "was not recognised")
