"""memtick under the name valgrind, and side by side with the installed Valgrind."""

import re
import shutil
import socket
import xml.etree.ElementTree as xml
from pathlib import Path

import pytest

from harness import MEMTICK, PROGRAMS, compile_program, finish, run, start
from mistakes import FLAGS, MISTAKES, NEEDS_AVX2, mistakes

VALGRIND = shutil.which("valgrind")
needs_valgrind = pytest.mark.skipif(not VALGRIND, reason="Valgrind is not installed")

# The cases in which Memcheck reports something else, and why.
DIFFERENT = {
    "well_past_the_end": "it overwrites Memcheck's own metadata",
    "far_from_the_only_block": "it may hit another block in Memcheck's heap",
    "read_modify_write": "Memcheck reports only the read of a locked instruction",
    "overlapping_copy": "Memcheck takes glibc's memcpy for memmove",
    "overlapping_strings": "Memcheck's strcat goes on copying what it has written",
    "jump_to_nowhere": "Memcheck leaves out the function that jumps",
    "long_double": "Memcheck reports the two parts of the store",
}


@pytest.fixture
def ours(memtick, tmp_path):
    """Runs memtick through a link named valgrind."""
    link = tmp_path / "valgrind"
    link.symlink_to(MEMTICK)

    def ours(*arguments, env=None, **options):
        return run(link, *arguments, env=memtick.environment(env), **options)

    return ours


def theirs(*arguments, **options):
    return run(VALGRIND, *arguments, **options)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("valgrind")
    compile_program(MISTAKES, folder / "mistakes", *FLAGS, "-O0")
    for source in ("leaks.c", "operators.cpp", "aliases.cpp"):
        flags = ["-O0", "-w", "-fno-builtin"]
        compile_program(PROGRAMS / "check" / source, folder / Path(source).stem, *flags)
    return folder


def places(checker, source, *command):
    """Each error's kind, and its innermost line in the source."""
    flags = ["--xml=yes", "--xml-file=report.xml", "--show-leak-kinds=definite,indirect"]
    checker(*flags, "--errors-for-leak-kinds=definite,indirect", *command, status=None)
    return {
        (error.findtext("kind"), error.find("stack").find(f"frame[file='{source}']").findtext("line"))
        for error in xml.parse("report.xml").iterfind("error")
    }


@needs_valgrind
@pytest.mark.unsanitized
class TestSideBySide:
    @pytest.mark.parametrize("name", [case.id for case in mistakes() if case.id not in DIFFERENT])
    def test_kinds_and_lines(self, ours, built, name):
        if name in NEEDS_AVX2 and "avx2" not in Path("/proc/cpuinfo").read_text():
            pytest.skip("needs AVX2")
        case = "mistakes.c", built / "mistakes", name
        assert places(ours, *case) == places(theirs, *case) != set()

    @pytest.mark.parametrize("source, arguments", [("operators.cpp", ["mismatch"]), ("aliases.cpp", [])])
    def test_cxx(self, ours, built, source, arguments):
        case = source, built / Path(source).stem, *arguments
        assert places(ours, *case) == places(theirs, *case) != set()

    @pytest.mark.parametrize("name", ["leaks", "aliases"])
    @pytest.mark.parametrize("flags", [[], ["--leak-check=full", "--error-exitcode=9"]])
    def test_leak_totals_and_status(self, ours, built, name, flags):
        def outcome(checker):
            result = checker(*flags, built / name, status=None)
            totals = re.findall(r"(?:lost|reachable|at exit): .*|no leaks are possible", result.stderr)
            return result.status, totals

        assert outcome(ours) == outcome(theirs)

    @pytest.mark.parametrize("is_ours_the_writer", [False, True])
    def test_suppressions(self, ours, built, is_ours_the_writer):
        writer, reader = (ours, theirs) if is_ours_the_writer else (theirs, ours)
        flags = ["-q", "--leak-check=full", "--error-exitcode=9", "--num-callers=20"]
        report = writer(*flags, "--gen-suppressions=all", built / "aliases", status=9).stderr
        entries = re.findall(r"^{.*?^}\n", report, re.DOTALL | re.MULTILINE)
        assert len(entries) >= 15
        Path("made.supp").write_text("".join(entries))
        assert "==" not in reader(*flags, "--suppressions=made.supp", built / "aliases").stderr

    def test_every_flag_is_accepted(self, ours):
        listed = re.findall(r"^ {4}(--[\w-]+=(?:no|yes))\|", theirs("--help-debug").stdout, re.MULTILINE)
        assert len(listed) > 40
        ours("-q", *listed, "/bin/true")


def test_valgrinds_defaults(ours, built):
    summary = ours("--error-exitcode=9", built / "leaks", status=9).stderr
    assert "ERROR SUMMARY: 3 errors from 1 contexts" in summary and "loss record" not in summary
    full = ours("--leak-check=full", built / "leaks", status=7).stderr
    assert sorted(re.findall(r"are (.*) in loss record", full)) == ["definitely lost", "possibly lost"]
    assert "Invalid" not in ours("sh", "-c", f"{built}/leaks; :").stderr


def test_probes_are_answered(ours):
    assert re.fullmatch(r"valgrind-3\.\d+\.\d+\n", ours("--version").stdout)
    assert "--tool" in ours("--help").stdout
    assert "--no-such-flag" in ours("--no-such-flag", "/bin/true", status=1).stderr


def test_each_process_has_its_own_status(ours, built):
    script = f"{built}/leaks >/dev/null; echo $?; /bin/true; echo $?"
    assert ours("--trace-children=yes", "--error-exitcode=9", "sh", "-c", script).stdout == "9\n0\n"


def test_a_child_that_is_not_followed_is_not_waited_for(ours):
    script = "mkfifo gate; cat gate >/dev/null 2>&1 & sleep 0.5"
    ours("-q", "--log-file=log", "sh", "-c", script, stdout=None, stderr=None, timeout=30)
    Path("gate").write_text("")


def test_xml_goes_to_a_socket(memtick, built):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        flags = ["--tool=memcheck", "--xml=yes", f"--xml-socket=127.0.0.1:{server.getsockname()[1]}"]
        process = start([MEMTICK, *flags, built / "leaks"], env=memtick.environment())
        with server.accept()[0].makefile() as report:
            assert xml.fromstring(report.read()).findtext("error/kind") == "InvalidWrite"
    assert finish(process).status == 7


def test_soname_synonyms_choose_the_allocator(ours, build_text):
    pool = """char pool[1 << 16], *next = pool;
    void *malloc(long size) { return (next += size + 64 & -16) - (size + 64 & -16); }
    void free(void *block) {}
    int main(void) { ((volatile char *)malloc(3))[3] = 1; }"""
    program = build_text(pool, "-O0", "-w", "-fno-builtin")
    ours("--error-exitcode=9", "--soname-synonyms=somalloc=NONE", program, status=9)
    ours("--error-exitcode=9", "--soname-synonyms=somalloc=nouserintercepts", program)


def test_the_main_stack_can_be_made_larger(ours, build_text):
    program = build_text("int main(void) { volatile char large[40 << 20]; large[0] = 1; }")
    ours("--error-exitcode=9", "--main-stacksize=50000000", "--max-stackframe=50000000", program)
