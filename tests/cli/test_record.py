"""Starting a program: what it is given, how memtick ends, and bad input."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import Memtick, finish, run

TRUE = Path("/bin/true").read_bytes()


def executable(name, contents):
    Path(name).write_bytes(contents)
    Path(name).chmod(0o755)
    return f"./{name}"


def patched(offset, replacement):
    return TRUE[:offset] + replacement + TRUE[offset + len(replacement) :]


def refused(memtick, program, status, **options):
    """The one line of a failed start, which must leave an existing trace alone."""
    Path("trace.mtk").write_text("precious")
    result = memtick.record(program, status=status, **options)
    assert Path("trace.mtk").read_text() == "precious" and not result.stdout
    (line,) = result.stderr.splitlines()
    return line


@pytest.mark.parametrize("status", [0, 1, 125, 255])
def test_exit_status_is_the_programs(memtick, status):
    memtick.record("sh", "-c", f"exit {status}", status=status)
    assert memtick.info()["complete"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGPIPE, signal.SIGINT])
def test_fatal_signal_is_the_programs(memtick, number):
    memtick.record("sh", "-c", f"kill -{number} $$", status=-number)
    assert memtick.info()["complete"]


def test_stdin_and_stdout_are_the_programs(memtick):
    assert memtick.record("rev", input="abc\n").stdout == "cba\n"


def test_closed_standard_descriptors_stay_closed(memtick):
    probe = "test ! -e /proc/self/fd/0 && test ! -e /proc/self/fd/1 && test ! -e /proc/self/fd/2"
    memtick.record("sh", "-c", probe, prefix=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "-"])
    assert memtick.info()["complete"]


def test_output_ends_when_the_program_closes_it(memtick):
    process = memtick.start(
        "record", "-o", "trace.mtk", "--", "sh", "-c", "echo a; exec >&-; cat >&2", fed=True
    )
    assert process.stdout.read() == "a\n"
    assert finish(process, "").status == 0


def test_arguments_and_environment_are_untouched(memtick):
    awkward = ["", "-o", "a b\n", "--", "\udcff\x1b[31m"]
    assert memtick.record("printf", "[%s]", *awkward).stdout == "".join(f"[{word}]" for word in awkward)
    assert memtick.record("env").stdout == run("env", env=memtick.environment()).stdout


def test_inherited_signal_state_and_limits_are_untouched(memtick):
    prefix = ["env", "--ignore-signal=INT,CHLD", "--block-signal=USR1", "prlimit", "--nofile=100:200"]
    probe = [
        "perl",
        "-MPOSIX",
        "-e",
        """
        sigprocmask(SIG_BLOCK, undef, my $mask = POSIX::SigSet->new);
        print map({ "$SIG{$_} " } qw(INT PIPE QUIT XFSZ)), map({ $mask->ismember($_) } 1 .. 31);
        exec 'prlimit'""",
    ]
    assert memtick.record(*probe, prefix=prefix).stdout == run(*prefix, *probe).stdout


@pytest.mark.parametrize("limit", ["--as=2000000000", "--stack=unlimited", "--stack=300000", "--nofile=32"])
@pytest.mark.unsanitized
def test_runs_under_limits(cold_memtick, limit):
    assert cold_memtick.record("sh", "-c", "echo ab | rev", prefix=["prlimit", limit]).stdout == "ba\n"
    assert cold_memtick.info()["processes"] == 3


@pytest.mark.unsanitized
def test_runs_without_proc(cold_memtick):
    hidden = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "-"]
    if run(*hidden, "true", status=None).status:
        pytest.skip("no mount namespaces here")
    assert cold_memtick.record("sh", "-c", "echo ab | rev", prefix=hidden).stdout == "ba\n"
    assert cold_memtick.info()["processes"] == 3


@pytest.mark.parametrize(
    "line", ["#!/bin/echo", "#! /bin/echo  one  two ", "#!/usr/bin/env echo", "#!./inner x"]
)
def test_scripts_run(memtick, line):
    executable("inner", b"#!/bin/echo inner\n")
    script = executable("script", f"{line}\n".encode())
    wanted = run(script, "argument").stdout
    assert memtick.record(script, "argument").stdout == wanted
    assert memtick.record("env", script, "argument").stdout == wanted


def test_loader_runs_as_a_program(memtick):
    assert memtick.record("/lib64/ld-linux-x86-64.so.2", "/bin/echo", "hello").stdout == "hello\n"


@pytest.mark.parametrize("program", ["./missing", "missing-from-path"])
def test_missing_program(memtick, program):
    assert program in refused(memtick, program, 127)


@pytest.mark.parametrize(
    "contents, cause",
    [
        pytest.param(b"", "", id="empty"),
        pytest.param(b"plain text\n" * 20, "ELF", id="text"),
        pytest.param(patched(4, b"\1"), "32-bit", id="32-bit"),
        pytest.param(patched(18, b"\xb7\0"), "x86-64", id="aarch64"),
        pytest.param(patched(16, b"\1\0"), "", id="object-file"),
        pytest.param(TRUE[:40], "", id="cut-header"),
        pytest.param(TRUE[:10000], "", id="cut-code"),
        pytest.param(b"#!./program\n", "", id="circular-script"),
    ],
)
def test_program_that_cannot_run(memtick, contents, cause):
    line = refused(memtick, executable("program", contents), 126)
    assert "program" in line and cause in line


@pytest.mark.parametrize(
    "contents",
    [b"#!/no/such/shell\n", TRUE.replace(b"/lib64/ld-linux", b"/no/such/loader")],
    ids=["script", "elf"],
)
def test_missing_interpreter_is_named(memtick, contents):
    result = memtick.record(executable("program", contents), status=None)
    assert result.status in (126, 127) and "/no/such/" in result.stderr and not Path("trace.mtk").exists()


def test_directory_or_file_without_permission(memtick):
    Path("program").write_bytes(TRUE)
    Path("folder").mkdir()
    os.mkfifo("pipe", 0o755)
    for path in ("./program", "./folder", "./pipe"):
        assert path in refused(memtick, path, 126)


@pytest.mark.parametrize("output", ["missing/trace.mtk", ".", "/proc/trace.mtk"])
def test_unwritable_output_runs_nothing(memtick, output):
    result = memtick.record("touch", "ran", trace=output, status=125)
    assert output in result.stderr and len(result.stderr.splitlines()) == 1 and not Path("ran").exists()


def test_output_never_replaces_the_program(memtick):
    shutil.copy("/bin/true", "program")
    memtick.record("./program", trace="program", status=125)
    assert Path("program").read_bytes() == TRUE


def test_unusable_store():
    Path("open").mkdir()
    Path("open").chmod(0o777)
    for store in ("/proc/store", Path("open").resolve()):
        assert str(store) in refused(Memtick(store), "true", 125)


@pytest.mark.parametrize("arguments", [[], ["--time=never", "true"], ["--max-size=lots", "true"], ["--what"]])
def test_bad_usage_is_memticks_own_failure(memtick, arguments):
    assert memtick("record", *arguments, status=125).stderr


@pytest.mark.parametrize(
    "step, most_bytes",
    [("sum += cells[i]", 1.2), ("sum = cells[sum]", 5.5), ("sum += cells[i] + cells[i + 9] + *cells", 1.2)],
    ids=["derived", "loaded", "several"],
)
def test_the_log_holds_only_what_cannot_be_derived(memtick, build_text, step, most_bytes):
    """Each round costs a byte for its exit, and any loaded index at its own width. Stamps add a little."""
    rounds = 4_000_000
    code = f"""volatile unsigned cells[{rounds + 9}];
    int main(void) {{ unsigned sum = 0; for (long i = 0; i < {rounds}; i++) {step}; return sum; }}"""
    memtick.record(build_text(code))
    info = memtick.info()
    assert info["reads"] > rounds and info["log_bytes"] < most_bytes * rounds
