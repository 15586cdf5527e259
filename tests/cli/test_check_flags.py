"""memtick check where Valgrind is used today: its flags, files and build systems."""

import re
import xml.etree.ElementTree as xml
from pathlib import Path

import pytest

from harness import MEMTICK, PROGRAMS, compile_program, run

LEAKS = PROGRAMS / "check" / "leaks.c"


@pytest.fixture(scope="module")
def leaks(tmp_path_factory):
    return compile_program(LEAKS, tmp_path_factory.mktemp("leaks") / "leaks", "-O0")


def summary(stderr):
    (counts,) = re.findall(r"SUMMARY: (\d+) errors from (\d+) .*suppressed: (\d+) from (\d+)\)", stderr)
    return tuple(map(int, counts))


def test_default_report(memtick, leaks):
    result = memtick("check", leaks, status=7)
    assert result.stdout == "done\n"
    assert result.stderr.count("Invalid write of size 1") == 1
    assert "is 0 bytes after a block of size 128 alloc'd" in result.stderr
    assert "48 (16 direct, 32 indirect) bytes in 1 blocks are definitely lost" in result.stderr
    assert "possibly lost: 64 bytes in 1 blocks" in result.stderr
    assert summary(result.stderr) == (5, 3, 0, 0)


@pytest.mark.parametrize(
    "flags, shown, errors",
    [
        ("--leak-check=no", "", 3),
        ("--leak-check=summary", "", 3),
        ("--leak-check=yes --show-reachable=yes", "32 48 64 128", 5),
        ("--show-leak-kinds=possible", "64", 5),
        ("--errors-for-leak-kinds=all", "32 48 64 128", 7),
        ("--errors-for-leak-kinds=none --tool=memcheck", "32 48", 3),
    ],
)
def test_leak_kinds(memtick, leaks, flags, shown, errors):
    stderr = memtick("check", "--error-exitcode=9", *flags.split(), leaks, status=9).stderr
    assert re.findall(r"== (\d+) .*in loss record", stderr) == shown.split()
    assert summary(stderr)[0] == errors
    assert ("LEAK SUMMARY" in stderr) == (flags != "--leak-check=no")


def test_generated_suppressions_silence_their_errors(memtick, leaks):
    stderr = memtick("check", "--gen-suppressions=all", leaks, status=7).stderr
    Path("own.supp").write_text("".join(re.findall(r"^{\n.*?^}\n", stderr, re.DOTALL | re.MULTILINE)))
    flags = ["--error-exitcode=9", "--suppressions=own.supp"]
    assert summary(memtick("check", *flags, leaks, status=7).stderr) == (0, 0, 4, 2)
    assert memtick("check", "-q", *flags, leaks, status=7).stderr == ""
    run("valgrind", "-q", "--leak-check=full", "--errors-for-leak-kinds=definite", *flags, leaks, status=7)


def test_valgrinds_own_files_load(memtick):
    files = [*Path("/usr/lib/valgrind").glob("*.supp"), Path("/usr/libexec/valgrind/default.supp")]
    assert memtick("check", "-q", *(f"--suppressions={file}" for file in files), "true").stderr == ""


def test_xml(memtick, leaks):
    flags = ["--xml=yes", "--xml-file=out.xml", "--gen-suppressions=all"]
    assert memtick("check", *flags, leaks, "<&\x01>", status=7).stderr == ""
    root = xml.parse("out.xml").getroot()
    assert root.findtext("args/argv/arg") == "<&\\x01>"
    write, indirect, definite = root.findall("error")
    assert [error.findtext("kind") for error in (write, indirect)] == ["InvalidWrite", "Leak_IndirectlyLost"]
    assert (write.findtext("stack/frame/fn"), write.findtext("stack/frame/file")) == ("overrun", "leaks.c")
    assert write.findtext("suppression/skind") == "Memcheck:Addr1"
    assert (definite.findtext("xwhat/leakedbytes"), root.findtext("errorcounts/pair/count")) == ("48", "3")


def test_each_process_can_have_a_log(memtick, leaks):
    script = f"{leaks}; {leaks}; exit 0"
    result = memtick("check", "--log-file=%q{NAME}.%p.log", "sh", "-c", script, env={"NAME": "run"})
    counts = sorted(summary(log.read_text())[0] for log in Path().glob("run.*.log"))
    assert (counts, result.stderr) == ([0, 5, 5], "")
    assert summary(memtick("check", "sh", "-c", script).stderr) == (10, 5, 0, 0)


@pytest.mark.parametrize("flag", ["--trace-children=no", "--trace-children-skip=*/none,*/leaks"])
def test_children_can_run_unchecked(memtick, leaks, flag):
    result = memtick("check", "-q", "--error-exitcode=9", flag, "sh", "-c", f"{leaks}; exit 0")
    assert (result.stdout, result.stderr) == ("done\n", "")


def test_exit_on_first_error(memtick, leaks):
    result = memtick("check", "--exit-on-first-error=yes", "--error-exitcode=9", leaks, status=9)
    assert result.stdout == "" and summary(result.stderr)[0] == 1


def test_flags_come_from_valgrinds_places(memtick, leaks):
    Path(".valgrindrc").write_text("# mine\r\n--memcheck:num-callers=1\r\n--drd:trace-addr=1\r\n")
    stderr = memtick("check", leaks, env={"VALGRIND_OPTS": "-q --error-exitcode=9"}, status=9).stderr
    assert "   at " in stderr and "   by " not in stderr and "SUMMARY" not in stderr


def test_unsupported_flag_is_named(memtick):
    stderr = memtick("check", "-q", "--track-fds=yes", "--time-stamp=no", "true").stderr
    assert stderr == "memtick: --track-fds=yes is not supported; going on without it\n"


@pytest.mark.parametrize(
    "flag, named",
    [
        ("--no-such-flag", "--no-such-flag"),
        ("--tool=helgrind", "--tool"),
        ("--num-callers=0", "--num-callers"),
        ("--show-leak-kinds=some", "--show-leak-kinds"),
        ("--xml=yes", "--xml-file"),
        ("--suppressions=missing.supp", "missing.supp"),
        ("--log-file=missing/log", "missing/log"),
        ("--log-file=%z", "%z"),
        ("--log-fd=77", "77"),
    ],
)
def test_bad_flag_stops_before_the_run(memtick, flag, named):
    result = memtick("check", flag, "echo", "ran", status=125)
    assert named in result.stderr and result.stdout == ""


def test_ctest_counts_the_defects(memtick, leaks):
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(sample NONE)\ninclude(CTest)\n"
        f"add_test(NAME leaks COMMAND {leaks})\n"
    )
    run("cmake", "-B", "tree", f"-DMEMORYCHECK_COMMAND={MEMTICK}", "-DMEMORYCHECK_TYPE=Valgrind")
    stdout = run("ctest", "-T", "memcheck", cwd="tree", env=memtick.environment(), status=None).stdout
    assert re.findall(r"^([\w ]+) - (\d+)$", stdout, re.MULTILINE) == [
        ("IPW", "1"),  # an invalid pointer write
        ("Memory Leak", "1"),
        ("Potential Memory Leak", "2"),
    ], stdout


def test_meson_fails_only_the_faulty_test(memtick, leaks):
    Path("meson.build").write_text(
        "project('sample')\ntest('clean', find_program('true'))\n"
        f"test('faulty', find_program('sh'), args: ['-c', '{leaks}; exit 0'])\n"
    )
    run("meson", "setup", "tree")
    wrapper = f"--wrapper={MEMTICK} check --error-exitcode=1"
    stdout = run("meson", "test", "-C", "tree", wrapper, env=memtick.environment(), status=1).stdout
    assert re.search(r"clean +OK", stdout) and re.search(r"faulty +FAIL", stdout)
