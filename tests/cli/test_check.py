"""What memtick check finds, and what it lets be."""

import os
import re
import signal
from pathlib import Path

import pytest

from harness import PROGRAMS, compile_program, run
from mistakes import ENDINGS, FLAGS, MISTAKES, NEEDS_AVX2, marked, mistakes, reported


@pytest.fixture(scope="module")
def mistake_programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistakes")
    return [compile_program(MISTAKES, folder / level, *FLAGS, f"-{level}") for level in ("O0", "O2")]


@pytest.mark.unsanitized
@pytest.mark.parametrize("name, wanted", mistakes())
def test_mistake_is_found_on_its_line(memtick, mistake_programs, name, wanted):
    if name in NEEDS_AVX2 and "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("needs AVX2")
    assert wanted
    for program in mistake_programs:
        found = memtick.json("check", "--", program, name, status=ENDINGS.get(name, 0))
        assert reported(found["errors"], "mistakes.c") == wanted


def test_error_tells_of_its_block(memtick, mistake_programs):
    (error,) = memtick.json("check", mistake_programs[0], "freed_by_another_thread")["errors"]
    block = error["block"]
    assert (error["size"], block["size"], block["offset"], block["address"]) == (1, 8, 0, error["address"])
    allocators = [frame["function"] for frame in block["allocated"]]
    assert allocators == ["malloc", "freed_by_another_thread", "main"]
    assert [frame["function"] for frame in block["freed"][:2]] == ["free", "free_it"]


def test_overlap_names_its_routine(memtick, mistake_programs):
    (error,) = memtick.json("check", mistake_programs[0], "overlapping_copy")["errors"]
    assert re.fullmatch(r"Source and destination overlap in memcpy\(0x\w+, 0x\w+, 20\)", error["message"])


@pytest.mark.parametrize("link", ["-pie", "-static", "-static -fuse-ld=lld"])
def test_string_routines_agree_with_libc_and_raise_no_alarm(memtick, build, link):
    program = build("check/strings.c", "-fno-builtin", *link.split())
    result = memtick("check", "-q", "--error-exitcode=9", program)
    assert (result.stdout, result.stderr) == (run(program).stdout, "")


def test_innocent_program_is_clean(memtick, build):
    program = build("check/innocent.c", "-w")
    result = memtick("check", "-q", "--error-exitcode=9", program)
    assert (result.stdout, result.stderr) == (run(program).stdout, "")


@pytest.mark.parametrize(
    "command",
    [
        ["python3", "-c", "import ctypes, hashlib, threading; threading.Thread(target=print).start()"],
        ["sh", "-c", "ulimit -s $(ulimit -Hs); sh -c 'ulimit -s'; echo text | gzip | gzip -d"],
    ],
)
def test_real_program_is_clean(memtick, command):
    result = memtick("check", "-q", "--leak-check=no", "--", *command)
    assert (result.stdout, result.stderr) == (run(*command).stdout, "")


@pytest.mark.parametrize("flags", [[], ["-static-libstdc++"], ["-DOWN"]])
def test_operators(memtick, build, flags):
    program = build("check/operators.cpp", "-O0", "-w", "-std=c++17", *flags)
    result = memtick("check", "-q", program)
    assert (result.stdout, result.stderr) == (run(program).stdout, "")
    errors = memtick.json("check", program, "mismatch")["errors"]
    assert [error["kind"] for error in errors] == ["mismatched-free"] * 3


@pytest.mark.parametrize(
    "mistake",
    [
        "operator delete(operator new(24), 32)",
        "operator delete[](operator new[](24), 8)",
        "operator delete(operator new(24, std::align_val_t(64)))",
        "operator delete(operator new(24, std::align_val_t(64)), std::align_val_t(32))",
    ],
)
def test_delete_of_another_size_or_alignment(memtick, build, mistake):
    Path("sized.cpp").write_text(f"#include <new>\nint main() {{ {mistake}; }}")
    program = build(Path("sized.cpp").resolve(), "-O0", "-w", "-std=c++17")
    assert reported(memtick.json("check", program)["errors"], "sized.cpp") == [("mismatched-free", 2)]


def test_client_requests(memtick, build):
    program = build("check/pools.c", "-O0")
    wanted = marked((PROGRAMS / "check" / "pools.c").read_text())
    assert reported(memtick.json("check", program)["errors"], "pools.c") == wanted
    result = memtick("check", program)
    assert result.stdout == "running 1\nexists 1 then 0\nerrors 7\n"
    assert "client request 0x1601 of valgrind.h is not supported" in result.stderr


def test_leak_in_an_unloaded_library_keeps_its_name(memtick, build_text):
    for name, size in [("first", 111), ("other", 222)]:
        code = f"#include <stdlib.h>\nvoid {name}(void) {{ malloc({size}); }}"
        build_text(code, "-O0", "-w", "-fno-builtin", "-shared", "-fPIC", name=f"{name}.so")
    program = build_text(
        """#include <dlfcn.h>
        void *use(char *path, char *name) {
            void *library = dlopen(path, RTLD_NOW), (*function)(void) = dlsym(library, name);
            function(); dlclose(library); return function;
        }
        int main(void) { use("./first.so", "first"); use("./other.so", "other"); }"""
    )
    leaks = memtick.json("check", program)["errors"]
    assert {leak["bytes"]: leak["stack"][1]["function"] for leak in leaks} == {111: "first", 222: "other"}


@pytest.mark.parametrize("address", ["8", "0x8000000000000000"])
def test_crash_is_reported_and_kills(memtick, build_text, address):
    program = build_text(f"int *volatile p = (int *){address};\nint main(void) {{ *p = 1; }}")
    stderr = memtick("check", "--error-exitcode=9", program, status=-signal.SIGSEGV).stderr
    assert re.search(r"signal 11 \(SIGSEGV\)\n.*main \(program.c:2\)", stderr)
    assert ("Invalid write of size 4" in stderr) == (address == "8")
    assert "main (program.c:2)" in memtick("check", "-q", program, status=-signal.SIGSEGV).stderr


def test_second_run_translates_nothing(cold_memtick, build):
    def run_and_measure():
        cold_memtick("check", program, status=7)
        return {file: file.stat().st_size for file in cold_memtick.store.glob("images/*.image")}

    program = build("check/leaks.c", "-O0")
    sizes = run_and_measure()
    assert sizes and sizes == run_and_measure()


def test_a_thread_that_has_yet_to_run_keeps_the_process_alive(memtick, build_text):
    """On one core, the main thread mostly ends before the other has had a turn."""
    program = build_text(
        """#include "check.h"
        static void *outlive(void *main_thread) { join((pthread_t)main_thread); exit(12); }
        int main(void) { start_thread(outlive, (void *)pthread_self()); syscall(SYS_exit, 0); }"""
    )
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    for _ in range(20):
        memtick("check", "-q", "--leak-check=no", program, prefix=one_core, status=12, timeout=30)


@pytest.mark.parametrize("library", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"])
def test_other_allocators_are_replaced(memtick, build_text, library):
    program = build_text(
        """#include <stdlib.h>
        #include <string.h>
        int main(int count, char **words) {
            free(strdup(words[0]));
            free(reallocarray(malloc(5), 3, 3));
            return ((volatile char *)calloc(1, 5))[5] & 0;
        }""",
        "-O0", "-fno-builtin", "-Wl,--no-as-needed", f"-l:{library}",
    )
    errors = memtick.json("check", "--leak-check=no", program)["errors"]
    assert reported(errors, "program.c") == [("invalid-read", 6)]


def test_fixed_mapping_displaces_unused_shadow(memtick, build_text):
    program = build_text(
        """#include <stdlib.h>
        #include <sys/mman.h>
        void *at(long address) { return mmap((void *)address, 4096, 3, 0x100022, -1, 0); }
        int main(void) {
            *(void *volatile *)at(0x200000000000) = malloc(1);
            return at(0x480000000000) != MAP_FAILED;
        }"""
    )
    assert memtick("check", "-q", "--error-exitcode=9", program).stderr.count("\n") == 1


@pytest.mark.parametrize(
    "allocator, calls",
    [
        ("libjemalloc.so.2", "free(mallocx(5, 0)); dallocx(malloc(5), 0); p = rallocx(malloc(2), 5, 0)"),
        ("libtcmalloc_minimal.so.4", "free(tc_malloc(5)); tc_free(malloc(5)); p = tc_realloc(malloc(2), 5)"),
        ("libmimalloc.so.2", "free(mi_zalloc(5)); mi_free(malloc(5)); p = mi_realloc(malloc(2), 5)"),
    ],
)
def test_an_allocators_own_functions_mix_with_the_standard_ones(memtick, build_text, allocator, calls):
    declarations = "".join(f"void *{name}();" for name in re.findall(r"(\w+)\(", calls))
    code = f"{declarations} int main() {{ volatile char *p; {calls};\np[5] = 1; }}"
    program = build_text(code, "-O0", "-w", "-fno-builtin", f"-l:{allocator}")
    errors = memtick.json("check", "--leak-check=no", program)["errors"]
    assert reported(errors, "program.c") == [("invalid-write", 2)]


@pytest.mark.parametrize("prefix", [[], ["setarch", "-L"]])
def test_program_that_manages_its_memory_is_clean(memtick, build_text, build, prefix):
    sized = """#include <stdlib.h>
    void *malloc(size_t size) { abort(); }
    void free_sized(void *block, size_t size) { abort(); }"""
    program = build("check/own_ways.c", "-fno-builtin", build_text(sized, "-shared", "-fPIC", name="c23.so"))
    result = memtick("check", "-q", "--error-exitcode=9", program, prefix=prefix)
    assert (result.stdout, result.stderr) == ("done\n", "")


@pytest.mark.unsanitized
def test_memory_follows_what_is_in_use(memtick, build_text):
    program = build_text(
        """#include "check.h"
        #include <sys/resource.h>
        int main(void) {
            char *volatile buffer = NULL;
            for (size_t size = 1; size <= 100000; size += 4)
                (buffer = realloc(buffer, size))[size - 1] = 1;
            for (int i = 0; i < 100; i++, free(buffer))
                (buffer = calloc(48, 1 << 20))[i] = 1;
            struct rusage usage;
            getrusage(RUSAGE_SELF, &usage);
            printf("%ld", usage.ru_maxrss);
        }"""
    )
    assert int(memtick("check", "-q", program).stdout) < 150 << 10


def test_caches_are_freed_after_an_abrupt_exit_without_a_trace(memtick, build_text):
    program = build_text(
        """#include "check.h"
        int main(void) { printf("never flushed"); join(start_thread(churn_thread, NULL)); _exit(3); }"""
    )
    result = memtick("check", program, status=3)
    assert result.stdout == "" and "All heap blocks were freed" in result.stderr


def test_a_search_for_added_leaks_leaves_out_the_known(memtick, build_text):
    program = build_text(
        """#include <stdlib.h>
        #include <valgrind/memcheck.h>
        void *volatile kept;
        int main(void) {
            kept = malloc(11), kept = 0;
            VALGRIND_DO_LEAK_CHECK;
            kept = malloc(22), kept = 0;
            VALGRIND_DO_ADDED_LEAK_CHECK;
            VALGRIND_DO_CHANGED_LEAK_CHECK;
            return VALGRIND_COUNT_ERRORS;
        }"""
    )
    memtick("check", program, status=2)


def test_a_bit_test_reaches_only_its_own_byte(memtick, build_text):
    program = build_text(
        """#include <stdlib.h>
        int main(void) {
            char *bits = calloc(1, 3);
            __asm__ volatile("btsq %1, (%0)" : : "r"(bits), "r"(23L) : "memory");
            __asm__ volatile("btq %1, (%0)" : : "r"(bits), "r"(24L) : "memory");
            free(bits);
        }"""
    )
    assert reported(memtick.json("check", program)["errors"], "program.c") == [("invalid-read", 5)]


def test_a_dead_pointer_deep_in_a_large_frame_hides_no_leak(memtick, build_text):
    program = build_text(
        """
        #include <stdlib.h>
        __attribute__((noinline)) static void lose(void) {
            void *volatile words[50000]; words[9000] = malloc(77);
        }
        __attribute__((noinline)) static void leave(void) {
            volatile char bytes[500000]; bytes[0] = 0; exit(bytes[0]);
        }
        int main(void) { lose(); leave(); }"""
    )
    (error,) = memtick.json("check", "--leak-check=full", "--", program)["errors"]
    assert (error["kind"], error["stack"][1]["function"]) == ("leak", "lose")
