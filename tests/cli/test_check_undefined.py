"""Uses of uninitialised values."""

import os
import re
import shutil
import xml.etree.ElementTree as xml
from pathlib import Path

import pytest

import undefined_code
from harness import MEMTICK, PROGRAMS, compile_program, run
from mistakes import FLAGS, cases, marked, reported

SOURCE = PROGRAMS / "check" / "undefined.c"
CASES = {name: (text, line) for name, text, line in cases(SOURCE)}
CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
# The cases in which Memcheck reports something else, and why.
DIFFERENT = {
    "read_by_io_uring": "it does not follow io_uring",
    "structures_with_gaps_go_to_the_kernel": "it wants all of an epoll_event and of a disabled stack_t",
    "as_a_size": "before 3.22 it does not look at an allocator's arguments",
    "in_a_register_across_a_handler": "it takes the register in the handler's context for undefined",
}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undefined")
    built = [compile_program(SOURCE, folder / level, *FLAGS, f"-{level}") for level in ("O0", "O2")]
    clang = ["clang", "-O1", "-gdwarf-4", "-D_GNU_SOURCE", "-Dnoipa=noinline"]
    run(*clang, *FLAGS, SOURCE, "-o", folder / "clang")
    return built + [folder / "clang"]


def own_frame(stack):
    return next(frame for frame in stack if (frame["file"] or "").endswith(SOURCE.name))


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", CASES)
def test_use_is_found_on_its_line(memtick, programs, name):
    if run(programs[0], name, status=None).status == 77:
        pytest.skip("not permitted here")
    for program in programs[:2]:
        assert reported(memtick.json("check", program, name)["errors"], SOURCE.name) == marked(*CASES[name])


@pytest.mark.parametrize("name", [name for name in CASES if "/* origin" in CASES[name][0]])
def test_origin_and_variable(memtick, programs, name):
    text, first_line = CASES[name]
    mark = re.search(r"/\* origin (?:(\S+) )?\*/", text)
    if run(programs[0], name, status=None).status == 77:
        pytest.skip("not permitted here")
    (error,) = memtick.json("check", "--track-origins=yes", programs[0], name)["errors"]
    assert own_frame(error["origin"]["stack"])["line"] == first_line + text.count("\n", 0, mark.start())
    assert error["origin"]["variable"] == mark[1] or not mark[1]


@pytest.mark.parametrize("build_number", [1, 2])
def test_variable_is_named_in_optimised_code(memtick, programs, build_number):
    program = programs[build_number]
    (error,) = memtick.json("check", "--track-origins=yes", program, "member_of_a_local")["errors"]
    assert (error["origin"]["kind"], error["origin"]["variable"]) == ("stack", "records[1].value")


def test_origin_is_where_an_optimised_function_opens(memtick, programs):
    text, first_line = CASES["local_of_a_leaf"]
    (error,) = memtick.json("check", "--track-origins=yes", programs[1], "local_of_a_leaf")["errors"]
    assert error["origin"]["stack"][0]["line"] == first_line + text.count("\n", 0, text.index("/* origin"))


def test_text_follows_memcheck(memtick, programs):
    plain = memtick("check", programs[0], "member_of_a_block").stderr
    assert "== Conditional jump or move depends on uninitialised value(s)\n" in plain
    assert "Use --track-origins=yes" in plain and "created by" not in plain
    tracked = memtick("check", "--track-origins=yes", programs[0], "member_of_a_block").stderr
    assert "==  Uninitialised value was created by a heap allocation\n" in tracked
    assert "==  It was read from record->value\n" in tracked
    argument = memtick("check", programs[0], "as_an_argument").stderr
    assert "Syscall param close(fd) contains uninitialised byte(s)" in argument


def test_they_can_be_turned_off(memtick, programs):
    assert memtick.json("check", "--undef-value-errors=no", programs[0], "member_of_a_block")["errors"] == []
    refused = memtick("check", "--undef-value-errors=no", "--track-origins=yes", "true", status=125)
    assert "leave one out" in refused.stderr


def checked_places(checker, program, name, **options):
    flags = ["--xml=yes", "--xml-file=report.xml", "--child-silent-after-fork=yes"]
    run(*checker, *flags, program, name, **options)
    return {
        (error.findtext("kind"), error.find("stack").find(f"frame[file='{SOURCE.name}']").findtext("line"))
        for error in xml.parse("report.xml").iterfind("error")
    }


@pytest.mark.unsanitized
@pytest.mark.skipif(not shutil.which("valgrind"), reason="Valgrind is not installed")
class TestBesideMemcheck:
    @pytest.mark.parametrize("name", [name for name in CASES if name not in DIFFERENT])
    def test_kinds_and_lines(self, memtick, programs, name):
        ours = checked_places([MEMTICK, "check"], programs[0], name, env=memtick.environment())
        assert ours == checked_places(["valgrind"], programs[0], name)

    @pytest.mark.parametrize("name", ["member_of_a_block", "as_an_index", "as_an_argument", "asked_about"])
    def test_suppressions_work_both_ways(self, memtick, programs, name):
        checkers = [[MEMTICK, "check"], ["valgrind"]]
        for writer, reader in (checkers, reversed(checkers)):
            text = run(*writer, "--gen-suppressions=all", programs[0], name, env=memtick.environment()).stderr
            Path("accepted").write_text("".join(re.findall(r"^\{\n.*?^\}\n", text, re.S | re.M)))
            flags = ["--error-exitcode=9", "--suppressions=accepted"]
            result = run(*reader, *flags, programs[0], name, env=memtick.environment())
            assert "(suppressed: 1 from 1)" in result.stderr


@pytest.mark.skipif(not {"avx2", "bmi2", "adx", "fma", "aes"} <= CPU_FLAGS, reason="needs AVX2 and its kin")
@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.unsanitized)])
def test_every_bit_that_can_differ_is_marked(memtick, build, seed):
    Path("code.s").write_text(undefined_code.generate(seed, has_masks="WITH_AVX512" in os.environ))
    result = memtick("check", "-q", build("check/fillings.c", "code.s"))
    *faults, summary = result.stdout.splitlines()
    needless, marked_bits = map(int, re.findall(r"\d+", summary))
    print(summary)
    assert (faults, result.stderr) == ([], "")
    assert needless < 0.6 * marked_bits


def test_a_dead_pointer_in_a_reused_block_hides_no_leak(memtick, build_text):
    program = build_text("""
        #include <stdlib.h>
        #include <valgrind/memcheck.h>
        void **volatile holder;
        int main(void) {
            holder = malloc(8);
            *holder = malloc(77);
            (void)VALGRIND_MAKE_MEM_UNDEFINED(holder, 8);
        }""")
    errors = memtick.json("check", program)["errors"]
    assert [(error["kind"], error["bytes"]) for error in errors] == [("leak", 77)]


def test_a_huge_block_costs_only_what_is_used(memtick, build_text):
    program = build_text("""
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/resource.h>
        int main(void) {
            char *volatile bytes = malloc(4UL << 30);
            struct rusage usage;
            bytes[1 << 30] = 1;
            getrusage(RUSAGE_SELF, &usage);
            printf("%ld", usage.ru_maxrss >> 10);
            free(bytes);
        }""")
    assert int(memtick("check", "-q", program).stdout) < 200


def test_printf_request(memtick, build_text):
    program = build_text("""
        #include <valgrind/valgrind.h>
        int main(void) {
            int count = VALGRIND_PRINTF("%d %5s|%-4u|%08lx %c%%", -3, "ab", 7U, 0xbeefUL, 'z');
            VALGRIND_PRINTF(" goes on\\nand \\033ends\\n");
            VALGRIND_PRINTF_BACKTRACE("%d here\\n", count);
        }""", "-O0")
    lines = re.sub(r"\*\*\d+\*\* ", "* ", memtick("check", "-q", program).stderr).splitlines()
    assert lines[0] == "* -3    ab|7   |0000beef z% goes on"
    assert lines[1].startswith("* and ") and "\033" not in lines[1]
    assert lines[2] == "* 25 here" and "main" in lines[4]
