"""Names and stacks survive the ways in which code is built, packed and loaded, or memtick says why not."""

from pathlib import Path

import pytest

from harness import run

SOURCE = """#include <stdlib.h>
static void *volatile kept;
__attribute__((noinline)) static void inner(void) { kept = malloc(4321); }
__attribute__((noinline)) void outer(void) { inner(); kept = 0; }
int main(void) { outer(); return 0; }
"""
WHOLE = [("inner", 3), ("outer", 4), ("main", 5)]
SPLIT = "objcopy --only-keep-debug a a.debug; strip a"


def stack_of_the_block(found):
    (site,) = [site for site in found["sites"] if site["bytes"] == 4321]
    return [(frame["function"], frame["line"]) for frame in site["stack"][:3]]


def make(recipe):
    Path("a.c").write_text(SOURCE)
    run("sh", "-ec", recipe)


@pytest.mark.parametrize(
    "recipe",
    [
        "musl-gcc -O2 -g a.c -o a",
        "musl-gcc -O2 -g -static a.c -o a",
        "gcc -O2 -g -fno-asynchronous-unwind-tables a.c -o a",
        "gcc -O2 -g a.c -o a; objcopy --compress-debug-sections=zstd a",
        "gcc -O2 -g a.c -o a; cp a b; dwz -r -m common.debug a b",
        f"gcc -O2 -g -static a.c -o a; {SPLIT}; objcopy --add-gnu-debuglink=a.debug a",
    ],
)
def test_lines(memtick, recipe):
    make(recipe)
    assert stack_of_the_block(memtick.json("heap", "--", "./a")) == WHOLE


def test_mini_debug_info(memtick):
    make(f"gcc -O2 a.c -o a; {SPLIT}; xz a.debug; objcopy --add-section .gnu_debugdata=a.debug.xz a")
    assert stack_of_the_block(memtick.json("heap", "--", "./a")) == [(name, 0) for name, _ in WHOLE]


def test_a_package_of_split_dwarf_is_named(memtick):
    make("clang -O2 -gdwarf-4 -gsplit-dwarf -c a.c; clang a.o -o a; llvm-dwp -e a -o a.dwp; rm a.dwo")
    assert ".dwp" in memtick("heap", "--", "./a").stderr


@pytest.mark.parametrize("is_live", [True, False])
@pytest.mark.parametrize("place", ["deleted", "memfd", "copied"])
def test_code_whose_file_is_gone(memtick, build, place, is_live):
    make("gcc -O2 -g -fPIC -shared -Dmain=entry a.c -o a.so")
    command = build("names/vanishing.c"), place, "./a.so"
    if not is_live:
        memtick.record(*command)
    found = memtick.json("heap", *(["--", *command] if is_live else ["trace.mtk"]))
    assert stack_of_the_block(found) == [*WHOLE[:2], ("entry", 5)]


@pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]])
def test_rusts_library_is_passed_over(memtick, mangling):
    Path("a.rs").write_text('fn main() { let v: Vec<u8> = Vec::with_capacity(4321); drop(v); }')
    run("rustc", "-g", *mangling, "a.rs")
    sites = memtick.json("heap", "--", "./a")["sites"]
    assert [site["function"] for site in sites if site["bytes"] == 4321] == ["a::main"]


def test_only_in_covers_a_templates_instances(memtick, build):
    Path("a.cpp").write_text("template <class T> void work(T *p) { *p = 1; } int n; int main() { work(&n); }")
    result = memtick.record(build(Path("a.cpp").resolve(), "-O0"), flags=["--only-in=work"])
    assert result.stderr == "" and 0 < memtick.info()["writes"] < 10


def test_v8s_lines_are_moved_back_onto_its_code(memtick, build):
    found = memtick.json("heap", "--", build("heap/jit.c"), "jit-%d.dump")
    assert [site["line"] for site in found["sites"] if site["function"] == "first_jitted"] == [42]
