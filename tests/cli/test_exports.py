"""memtick export, against each format's specified bytes."""

import json
import os
import struct
from collections import Counter
from pathlib import Path

import pytest
from harness import run

CELLS = 0x500000
BOLT = "/usr/lib/llvm-16/bin/llvm-bolt"
SP, FLAGS, IP = 6, 25, 26


def export(memtick, name, *options):
    memtick("export", f"--format={name}", "-o", "out", *options, "trace.mtk")
    return Path("out").read_bytes()


def champsim_records(data):
    for ip, is_branch, taken, *rest in struct.iter_unpack("<QBB2B4B2Q4Q", data):
        writes, reads, stores, loads = (
            [x for x in rest[a:b] if x] for a, b in ((0, 2), (2, 6), (6, 8), (8, 12))
        )
        yield dict(
            ip=ip, is_branch=is_branch, taken=taken, writes=writes, reads=reads, stores=stores, loads=loads
        )


def branch_kind(record):
    """As the simulator derives it from the registers."""
    reads = {name if name in (SP, FLAGS, IP) else "other" for name in record["reads"]}
    kinds = {
        "jump": ({IP}, set()),
        "indirect": ({IP}, {"other"}),
        "conditional": ({IP}, {IP, FLAGS}),
        "call": ({IP, SP}, {IP, SP}),
        "indirect call": ({IP, SP}, {IP, SP, "other"}),
        "return": ({IP, SP}, {SP}),
    }
    return next((name for name, shape in kinds.items() if shape == (set(record["writes"]), reads)), "other")


def test_champsim_has_branches_registers_and_every_address(memtick, tiny):
    records = list(champsim_records(export(memtick, "champsim")))
    assert len(records) == 25 + 2
    branches = [(branch_kind(record), record["taken"]) for record in records if record["is_branch"]]
    assert branches == [("conditional", 1)] * 2 + [
        ("conditional", 0),
        ("call", 1),
        ("return", 1),
        ("indirect", 1),
    ]
    load, add, decrement = records[1:4]
    assert (load["ip"], load["loads"], load["reads"]) == (0x401005, [CELLS], [])
    assert (add["reads"], add["writes"], add["stores"]) == (load["writes"], [FLAGS], [CELLS + 8])
    assert decrement["writes"] == records[0]["writes"] + [FLAGS]
    assert [(r["loads"], r["stores"]) for r in records[17:20]] == [
        ([CELLS + i], [CELLS + 32 + i]) for i in (0, 8, 16)
    ]


def test_champsim_of_a_real_program_has_no_unknown_branch(memtick, two_writers):
    records = list(champsim_records(export(memtick, "champsim")))
    assert all(record["ip"] and record["is_branch"] == (IP in record["writes"]) for record in records)
    assert "other" not in {branch_kind(record) for record in records if record["is_branch"]}
    info = memtick.info()
    assert [sum(len(record[key]) for record in records) for key in ("loads", "stores")] == [
        info["reads"],
        info["writes"],
    ]


def test_text_formats(memtick, tiny):
    assert export(memtick, "dinero").splitlines()[:4] == [
        b"i 401000 5",
        b"i 401005 7",
        b"r 500000 8",
        b"i 40100c 7",
    ]
    assert export(memtick, "ramulator").splitlines()[:3] == [b"0x500000 R", b"0x500008 R", b"0x500008 W"]
    assert export(memtick, "ramulator2", "--addr=500020-500028") == b"ST 0x500020\n"
    assert memtick("export", "--format=dinero", "-o", "-", "trace.mtk").stdout.count("\n") == 25 + 19


def entries(data):
    return list(struct.iter_unpack("<HHQ", data))


def test_drmemtrace_has_its_header_encodings_and_branch_targets(memtick, tiny):
    got = entries(export(memtick, "drmemtrace"))
    pid = memtick.info()["process_list"][0]["pid"]
    assert got[:5] == [(25, 0, 6), (28, 12, 6), (28, 9, 0x640), (22, 4, pid), (24, 4, pid)]
    assert [entry[:2] for entry in got[5:9]] == [(28, 10), (28, 18), (28, 2), (28, 3)]
    assert abs(got[7][2] / 1e6 - 11644473600 - Path("trace.mtk").stat().st_mtime) < 60
    assert got[9:11] == [(47, 5, 0x3B9), (10, 5, 0x401000)]
    assert got[-3:] == [(28, 25, 60), (23, 4, pid), (26, 0, 0)]
    kinds = Counter(kind for kind, _, _ in got)
    wanted = {0: 11, 1: 8, 10: 19, 12: 1, 14: 1, 16: 1, 29: 2, 47: 17, 48: 2, 49: 1}
    assert {kind: kinds[kind] for kind in wanted} == wanted
    pcs = [(i, value) for i, (kind, _, value) in enumerate(got) if kind in (10, 12, 14, 16, 48, 49)]
    targets = [(i, value) for i, (kind, size, value) in enumerate(got) if (kind, size) == (28, 29)]
    assert len(targets) == 2
    assert all(target == [pc for i, pc in pcs if i > place][1] for place, target in targets)


def test_a_folder_gets_a_file_per_thread(memtick, two_writers):
    assert "interleaved" in memtick("export", "--format=drmemtrace", "-o", "one", "trace.mtk").stderr
    memtick("export", "--format=drmemtrace", "-o", "threads/", "trace.mtk")
    threads = memtick.info()["thread_list"]
    assert len(list(Path("threads").iterdir())) == len(threads) == 2
    for thread in threads:
        (path,) = Path("threads").glob(f"drmemtrace.{thread['pid']}.{thread['tid']}.*.trace")
        got = entries(path.read_bytes())
        assert (got[0][0], got[-2], got[-1][0]) == (25, (23, 4, thread["tid"]), 26)
        assert sum(kind == 1 for kind, _, _ in got) == thread["writes"]


def test_perfetto_has_threads_system_calls_and_counts(memtick, two_writers):
    events = json.loads(export(memtick, "perfetto"))["traceEvents"]
    info = memtick.info()
    assert Counter(event["name"] for event in events if event.get("cat") == "syscall") == info["syscalls"]
    assert sum(event["args"]["writes"] for event in events if event["ph"] == "C") == info["writes"]
    assert all(
        0 <= event["ts"] + event.get("dur", 0) <= info["seconds"] * 1e6 + 1
        for event in events
        if event["ph"] != "C"
    )


def test_perfetto_names_threads_and_forked_children(memtick, build_text):
    program = build_text(
        """#include "check.h"
        static pthread_barrier_t named;
        static void *work(void *name) {
            if (name) pthread_setname_np(pthread_self(), name);
            pthread_barrier_wait(&named);
            return NULL;
        }
        int main(void) {
            pthread_barrier_init(&named, NULL, 4);
            pthread_t threads[] = {start_thread(work, "own"), start_thread(work, 0), start_thread(work, 0)};
            pthread_setname_np(threads[1], "given");
            work(NULL);
            for (int i = 0; i < 3; i++) join(threads[i]);
            if (fork()) wait(NULL);
        }"""
    )
    # On one core, a thread is mostly named before it has run.
    memtick.record(program, prefix=["taskset", "-c", min(os.sched_getaffinity(0))])
    events = json.loads(export(memtick, "perfetto"))["traceEvents"]

    def names(kind):
        return sorted(event["args"]["name"] for event in events if event["name"] == kind)

    assert names("process_name") == [str(program)] * 2
    assert names("thread_name") == ["given", "own", "program", "program", "program"]


def test_drmemtrace_puts_nothing_between_a_branch_and_its_target(memtick, two_writers):
    branches, plain, thread, timestamp = (11, 12, 14, 15, 16, 48, 49), (10, 29), 22, (28, 2)
    follows_branch, stamps = False, 0
    for kind, size, _ in entries(export(memtick, "drmemtrace")):
        assert not follows_branch or (kind != thread and (kind, size) != timestamp)
        follows_branch = kind in branches or (follows_branch and kind not in plain)
        stamps += (kind, size) == timestamp
    assert stamps > 100


def test_adjacent_elements_of_a_masked_store_are_one_access(memtick, build_text):
    program = build_text(
        """#include "check.h"
        #include <emmintrin.h>
        int main(void) {
            char *page = mmap((void *)0x500000, PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            __m128i mask = _mm_set_epi32(-1, 0, -1, -1);
            _mm_maskmoveu_si128(mask, mask, page);
            _mm_maskmoveu_si128(mask, mask, page + 16);
        }"""
    )
    memtick.record(program)
    lines = export(memtick, "dinero", "--addr=500000-500100").decode().splitlines()
    writes = [line for line in lines if line[0] == "w"]
    assert writes == ["w 500000 8", "w 50000c 4", "w 500010 8", "w 50001c 4"]
    assert export(memtick, "ramulator", "--addr=500000-500100").count(b"W") == 4
    stores = [record["stores"] for record in champsim_records(export(memtick, "champsim"))]
    assert [0x500000, 0x50000C] in stores and [0x500010, 0x50001C] in stores


def edges_within(text, *functions):
    rows = [line.split() for line in text.splitlines()]
    return {tuple(row) for row in rows if row[1] in functions and row[4] in functions}


def test_bolt_has_the_counts_of_its_own_instrumentation_and_optimises(memtick, build):
    program = build("trace/branches.c", "-Wl,--emit-relocs", "-fno-reorder-blocks-and-partition")
    wanted = memtick.record("sh", "-c", program).stdout
    profile = export(memtick, "bolt", "--module=branches").decode()
    run(BOLT, program, "-instrument", f"-instrumentation-file={Path('own').resolve()}", "-o", "instrumented")
    run("./instrumented")
    functions = ("main", "common", "rare/1", "choose/1")
    own, ours = edges_within(Path("own").read_text(), *functions), edges_within(profile, *functions)
    assert len(own) > 15 and own <= ours
    assert all((row[1], row[4], row[7]) == ("main", "common", "7000") for row in ours - own)

    result = run(BOLT, program, "-data=out", "-reorder-blocks=ext-tsp", "-o", "optimised")
    assert "modified layout of" in result.stdout and "invalid" not in result.stdout + result.stderr
    assert run("./optimised").stdout == wanted
    assert "is stripped" in memtick("export", "--format=bolt", "-o", "out", "trace.mtk", status=1).stderr


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        (["--format=dinero", "trace.mtk"], 2, "-o OUT"),
        (["--format=dinero", "-o", "trace.mtk", "trace.mtk"], 2, "would replace"),
        (["--format=champsim", "--addr=1-2", "-o", "out", "trace.mtk"], 2, "--addr"),
        (["--format=bolt", "--module=absent", "-o", "out", "trace.mtk"], 1, "no such module"),
        (["--format=champsim", "-o", "out", "text"], 1, "text lacks"),
        (["--format=dinero", "-o", "/dev/full", "trace.mtk"], 1, "No space left"),
        (["--format=dinero", "-o", "out", "late_fault"], 1, "line 9001"),
    ],
)
def test_a_failure_leaves_the_old_output(memtick, tiny, arguments, status, cause):
    Path("out").write_text("old")
    Path("text").write_text("r 10 4\n")
    Path("late_fault").write_text("r 10 4\n" * 9000 + "oops\n")
    assert cause in memtick("export", *arguments, status=status).stderr
    assert Path("out").read_text() == "old"
