"""What `memtick heap` counts, and what it names it."""

import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from harness import PROGRAMS, run

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
ALLOCATORS = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"]


def sites_of(found, function):
    return [site for site in found["sites"] if site["function"] == function]


def totals(found, function, keys=("allocations", "bytes", "leaked_bytes")):
    return [sum(site[key] for site in sites_of(found, function)) for key in keys]


def check_headers(source, found):
    lines = re.findall(r"^// (site|stack): (.*)", (PROGRAMS / "heap" / source).read_text(), re.MULTILINE)
    assert lines
    for kind, text in lines:
        function, *rest = text.split()
        if kind == "site":
            assert totals(found, function) == [int(word) for word in rest], function
        else:
            stacks = [[frame["function"] for frame in site["stack"]] for site in sites_of(found, function)]
            assert [stack[1 : len(rest) + 1] for stack in stacks] == [rest], function


@pytest.mark.parametrize(
    "source, flags",
    [
        ("family.c", ""),
        ("family.c", "-static"),
        ("family.c", "-static-pie"),
        ("operators.cpp", ""),
        ("operators.cpp", "-O0 -static"),
        ("stacks.c", "-static"),
        ("stacks.c", "-O0 -static-pie"),
        ("coroutines.c", "-static"),
        ("threads.c", ""),
        ("processes.c", ""),
        ("mappings.c", ""),
    ],
)
def test_sites_and_stacks(memtick, build, source, flags):
    check_headers(source, memtick.json("heap", "--", build(f"heap/{source}", *flags.split())))


@pytest.mark.parametrize("deepest, flags", [(12, "-O2"), (12, "-O0"), (150, "-O2")])
def test_every_stack_of_a_random_walk(memtick, build, deepest, flags):
    program = build("heap/wander.c", flags)
    paths = memtick("heap", "--folded=folded", "--", program, deepest, 3000).stdout.split()
    found = Counter()
    for line in Path("folded").read_text().splitlines():
        stack, count = line.rsplit(" ", 1)
        path = "".join(name for name in stack.split(";") if len(name) == 1)
        assert stack.startswith("_start;") or (stack.startswith("[truncated];") and len(path) > 120)
        found[path[-120:]] += int(count)
    assert found == Counter(path[-120:] for path in paths)


@pytest.mark.parametrize("allocator", ALLOCATORS)
@pytest.mark.parametrize("source", ["operators.cpp", "threads.c"])
def test_other_allocators(memtick, build, source, allocator):
    if source == "operators.cpp" and "mimalloc" in allocator:
        source = "mappings.c"  # its operator new aborts where others throw
    program = build(f"heap/{source}", "-Wl,--no-as-needed", LIBRARIES / allocator)
    check_headers(source, memtick.json("heap", "--", program))


@pytest.mark.parametrize(
    "allocator, calls",
    [
        (ALLOCATORS[0], "dallocx(rallocx(mallocx(10, 0), 5000, 0), 0); mallocx(7, 0)"),
        (ALLOCATORS[1], "tc_free(tc_realloc(tc_malloc(10), 5000)); tc_calloc(7, 1)"),
        (ALLOCATORS[2], "mi_free(mi_reallocn(mi_zalloc(10), 50, 100)); mi_heap_malloc(mi_heap_new(), 7)"),
    ],
)
def test_allocators_own_names(memtick, build_text, allocator, calls):
    declarations = "".join(f"void *{name}();" for name in re.findall(r"(\w+)\(", calls))
    program = build_text(f"{declarations} int main() {{ {calls}; }}", LIBRARIES / allocator)
    assert totals(memtick.json("heap", "--", program), "main") == [3, 5017, 7]


@pytest.mark.parametrize("source", ["family.c", "threads.c"])
def test_a_trace_gives_the_same(memtick, build, source):
    memtick.record(build(f"heap/{source}"))
    check_headers(source, memtick.json("heap", "trace.mtk"))


@pytest.mark.parametrize("compiler", ["gcc -gsplit-dwarf", "gcc -gdwarf-4", "gcc -gz", "clang"])
def test_lines_from_each_compiler(memtick, compiler):
    source = PROGRAMS / "heap" / "stacks.c"
    run(*compiler.split(), "-O2", "-g", "-w", source, "-o", "program")
    (site,) = sites_of(memtick.json("heap", "--", "./program"), "inlined")
    lines = source.read_text().splitlines()
    calls = [lines[frame["line"] - 1].strip() for frame in site["stack"][:2]]
    assert calls == ["KEEP(malloc(1));", "inlined();"]
    assert (site["file"], site["module"]) == (str(source), str(Path("program").resolve()))


def test_a_trace_gives_the_same_profile_on_one_core_as_on_all(memtick):
    query = "SELECT count(DISTINCT hex(value * 613 % 5000)) FROM generate_series(1, 20000)"
    memtick.record("sh", "-c", 'sqlite3 :memory: "$0" & sqlite3 :memory: "$0"; wait', query)
    assert Path("trace.mtk").stat().st_size > 4 << 20
    found = memtick.json("heap", "trace.mtk")
    assert found["allocations"] > 20000
    one_core = ("taskset", "-c", str(min(os.sched_getaffinity(0))))
    assert memtick.json("heap", "trace.mtk", prefix=one_core) == found


def test_stripped_programs_and_separate_debug_files(memtick, build):
    program = build("heap/family.c")
    run("objcopy", "--only-keep-debug", program, "family.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=family.debug", program)
    assert sites_of(memtick.json("heap", "--", program), "cleared")[0]["line"] > 0
    run("objcopy", "--only-keep-debug", build("heap/usage.c"), "family.debug")
    sites = memtick.json("heap", "--", program)["sites"]
    assert any(re.fullmatch(r"family\+0x\w+", site["function"]) and site["bytes"] == 120 for site in sites)


@pytest.mark.unsanitized
def test_debuginfod_is_asked_only_on_request(memtick, build):
    program = build("heap/usage.c", "-Wl,--build-id=0x0123456789abcdef")
    folder = Path("server/buildid/0123456789abcdef").resolve()
    folder.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", program, folder / "debuginfo")
    run("strip", program)
    env = {"DEBUGINFOD_URLS": f"file://{folder.parents[1]}", "DEBUGINFOD_CACHE_PATH": "cache"}
    assert not sites_of(memtick.json("heap", "--", program, env=env), "fields")
    assert sites_of(memtick.json("heap", "--debuginfod", "--", program, env=env), "fields")


def test_libraries_at_one_address_keep_their_names(memtick, build):
    for name in "ab":
        build("heap/libraries.c", "-shared", "-fPIC", f"-DGRAB=grab_{name}", name=f"lib{name}.so")
    addresses = memtick.record(build("heap/libraries.c"), "./liba.so", "grab_a", "./libb.so", "grab_b").stdout
    assert len(set(addresses.split())) == 1
    found = memtick.json("heap", "trace.mtk")
    assert (totals(found, "grab_a"), totals(found, "grab_b")) == ([1, 111, 111], [1, 333, 333])

    shutil.copy("libb.so", "liba.so")
    Path("libb.so").unlink()
    found = memtick.json("heap", "trace.mtk")
    assert not sites_of(found, "grab_a") and not sites_of(found, "grab_b")
    warnings = memtick("heap", "trace.mtk").stderr
    assert "liba.so has been rebuilt" in warnings and "libb.so cannot be read" in warnings


def test_a_live_run_names_a_program_that_is_then_overwritten(memtick, build):
    build("heap/family.c"), build("heap/usage.c")
    found = memtick.json("heap", "--", "sh", "-c", "./family; cat usage > family; ./family; rm family")
    assert (totals(found, "cleared"), totals(found, "fields")) == ([1, 120, 0], [10, 120, 0])
    assert not found["warnings"]


@pytest.mark.parametrize(
    "flags, options",
    [([], ["--pool=pool_get:_,size", "--pool=pool_put:_,block"]), (["-DMARKED"], ["--wrapper=pool_get"])],
)
def test_pools(memtick, build, flags, options):
    found = memtick.json("heap", *options, "--", build("heap/pool.c", *flags))
    pooled = {"sites": [site for site in found["sites"] if site["kind"] == "pool"]}
    assert (totals(pooled, "kept_pool"), totals(pooled, "dropped_pool")) == ([10, 240, 120], [3, 300, 0])
    assert found["allocations"] == (15 if flags else 13)


@pytest.mark.parametrize("name", ["perf-%d.map", "jit-%d.dump"])
def test_generated_code_keeps_the_name_that_it_had(memtick, build, name):
    program = build("heap/jit.c")
    found = memtick.json("heap", "--folded=folded", "--", program, name)
    assert totals(found, "first_jitted") == [1, 111, 111]
    assert totals(found, "second; <jitted>\033") == [1, 222, 222]
    assert ";main;second: <jitted>? 222\n" in Path("folded").read_text()
    assert "\033" not in memtick("heap", "--", program, name).stderr


@pytest.mark.unsanitized
@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(memtick, flag):
    script = "function makeBuffers() { for (let i = 0; i < 50; i++) new ArrayBuffer(77777) } makeBuffers()"
    node = ["node", flag, "--interpreted-frames-native-stack", "-e", script + "; console.log(process.pid)"]
    pid = memtick("heap", "--folded=folded", "--", *node).stdout.strip()
    Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    stacks = [line for line in Path("folded").read_text().splitlines() if "makeBuffers" in line]
    assert sum(int(line.split()[-1]) for line in stacks) >= 50 * 77777


@pytest.mark.parametrize(
    "allocator, calls, wanted",
    [
        (ALLOCATORS[2], "void *h = mi_heap_new(); mi_heap_malloc(h, 9); mi_heap_destroy(h)", [1, 9, 0]),
        (ALLOCATORS[2], "void *h = mi_heap_new(); mi_heap_malloc(h, 9); mi_heap_delete(h)", [1, 9, 9]),
        (ALLOCATORS[0], "xallocx(mallocx(100, 0), 112L, 0L, 0)", [2, 212, 112]),
        (ALLOCATORS[0], "xallocx(mallocx(100, 0), 5000L, 0L, 0)", [1, 100, 100]),
    ],
)
def test_heaps_that_end_and_blocks_that_grow_in_place(memtick, build_text, allocator, calls, wanted):
    declarations = "".join(f"void *{name}();" for name in re.findall(r"(\w+)\(", calls))
    program = build_text(f"{declarations} int main() {{ {calls}; }}", LIBRARIES / allocator)
    assert totals(memtick.json("heap", "--", program), "main") == wanted


def test_a_move_that_keeps_the_old_mapping_counts_both(memtick, build_text):
    move = "mremap(map_pages(4, READ_WRITE), 4 * PAGE, 4 * PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL)"
    program = build_text(f'#include "check.h"\nint main(void) {{ CHECK({move} != MAP_FAILED); }}')
    assert memtick.json("heap", "--", program)["mappings"]["leaked_bytes"] == 8 * 4096


def test_a_block_that_only_the_kernel_reads_is_read(memtick, build_text):
    program = build_text(
        """#include "check.h"
        #include <sys/socket.h>
        #include <sys/uio.h>
        void *written(void) { return calloc(1, 30); }
        void *sent(void) { return calloc(1, 20); }
        void *received(void) { return malloc(100); }
        void *option(void) { return calloc(1, sizeof(int)); }
        int main(void) {
            int ends[2];
            socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
            setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, option(), sizeof(int));
            writev(ends[0], &(struct iovec){written(), 30}, 1);
            sendmsg(ends[0], &(struct msghdr){.msg_iov = &(struct iovec){sent(), 20}, .msg_iovlen = 1}, 0);
            CHECK(readv(ends[1], &(struct iovec){received(), 100}, 1) == 50);
        }""",
        "-O0",
    )
    found = memtick.json("heap", "--accesses", "--", program)
    keys = ("read_bytes", "written_bytes", "unread_blocks")
    counts = [totals(found, name, keys) for name in ("written", "sent", "received", "option")]
    assert counts == [[30, 0, 0], [20, 0, 0], [0, 50, 1], [0, 0, 0]]


def test_a_pool_that_is_not_found_is_said(memtick):
    assert "--pool=no_such_get" in memtick("heap", "--pool=no_such_get", "--", "true").stderr


def test_the_tail_of_a_trace_still_has_its_stacks(memtick, build):
    memtick.record(build("heap/wander.c"), 12, 200000, flags=["--keep-last=256k"])
    found = memtick.json("heap", "trace.mtk")
    assert 0 < found["allocations"] < 200000
    assert {site["stack"][-1]["function"] for site in found["sites"]} == {"_start"}


def test_peak_lifetimes_and_replacements(memtick, build):
    found = memtick.json("heap", "--", build("heap/usage.c"))
    keys = ("peak_bytes", "short_lived", "frees", "reallocations")
    assert found["peak_bytes"] == 1000012
    assert [totals(found, name, keys) for name in ("wasted", "fields", "late", "enlarged")] == [
        [1000000, 0, 1, 0],
        [12, 10, 10, 0],
        [0, 0, 0, 0],
        [0, 0, 0, 1],
    ]
    (link,) = sites_of(found, "enlarged")[0]["replaced"]
    assert (link["function"], link["count"]) == ("late", 1)


def test_accesses(memtick, build):
    found = memtick.json("heap", "--accesses", "--", build("heap/usage.c"))
    keys = ("read_bytes", "written_bytes", "unread_blocks")
    counts = [totals(found, name, keys) for name in ("fields", "wasted", "sent")]
    assert counts == [[80, 80, 0], [0, 1, 1], [60, 0, 0]]
    assert sites_of(found, "fields")[0]["offset_accesses"] == [30] * 4 + [0] * 4 + [10] * 4


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "program",
    [["sqlite3", ":memory:", "create table t(a); select * from t"], ["/usr/bin/python3", "-Sc", "pass"]],
    ids=["sqlite3", "python3"],
)
def test_totals_are_dhats(memtick, program, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    run("valgrind", "--tool=dhat", "--dhat-out-file=dhat.json", *program)
    points = json.loads(Path("dhat.json").read_text())["pps"]
    found = memtick.json("heap", "--", *program)
    for ours, theirs in (("allocations", "tbk"), ("bytes", "tb"), ("peak_bytes", "gb")):
        assert found[ours] == pytest.approx(sum(point[theirs] for point in points), rel=0.01), ours
