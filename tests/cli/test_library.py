"""libmemtick, as a client builds against it."""

import re
from pathlib import Path

import pytest
from harness import FIXTURES, MEMTICK, ROOT, run

LIBRARY = MEMTICK.parent / "src" / "api"
LINK = [f"-L{LIBRARY}", f"-Wl,-rpath,{LIBRARY}", "-lmemtick", "-Wall", "-Wextra", "-Werror"]

pytestmark = pytest.mark.unsanitized


def test_it_exports_what_its_headers_declare_and_nothing_else():
    headers = "".join(
        (ROOT / "include" / "memtick" / name).read_text() for name in ("memtick.h", "batches.h")
    )
    declared = re.findall(r"^(?!static)\w[^\n(]*\b(memtick_\w+)\(", headers, re.MULTILINE)
    exported = re.findall(r" T (\S+)", run("nm", "-D", "--defined-only", LIBRARY / "libmemtick.so").stdout)
    assert sorted(name.split("@@MEMTICK_")[0] for name in exported) == sorted(declared)
    assert sum(name.endswith("@@MEMTICK_1") for name in exported) == 14  # a released node never changes


def test_the_example_counts_pages(memtick, build, tiny):
    example = build(ROOT / "examples" / "page_touches.c", *LINK)
    wanted = "2 pages\nbusiest: 0x500000, 17 touches, cells\n"
    assert run(example, "trace.mtk").stdout == wanted
    assert run(example, "--", tiny, env=memtick.environment()).stdout == wanted
    assert "No such file" in run(example, "absent", status=1).stderr
    assert "absent" in run(example, "--", "./absent", status=1, env=memtick.environment()).stderr


CLIENT = """
#include <memtick/batches.h>
#include <stdio.h>
#include <string.h>

int main(int, char **argv) {
    struct { struct memtick_options known; long newer; } options = {};
    struct memtick_error error;
    options.known.size = sizeof options;
    options.newer = 1;
    if (memtick_open(argv[1], &options.known, &error) || !strstr(error.text, "upgrade"))
        return 1;
    options.newer = 0;
    options.known.detail = MEMTICK_DETAIL_BATCHES;
    options.known.flags = MEMTICK_WITH_NAMES | (argv[2] ? MEMTICK_INTERPRET_ONLY : 0);
    struct memtick_reader *reader = memtick_open(argv[1], &options.known, NULL);
    unsigned long sum = 0, in_second = 0;
    while (const struct memtick_item *item = memtick_next(reader)) {
        for (size_t i = 0; item->batch && i < item->batch->address_count; i++)
            sum = sum * 31 + item->batch->addresses[i];
        for (size_t i = 0; item->batch && i < item->batch->step_count; i++) {
            struct memtick_step step = item->batch->steps[i];
            uint64_t pc = step.path->address + step.bias;
            if (!step.path->user)
                step.path->user = (void *)memtick_locate(reader, item->thread->space, pc)->function;
            in_second += strcmp((char *)step.path->user, "write_second") ? 0 : step.path->writes;
        }
    }
    printf("%lu %d %lx\\n", in_second, memtick_summary(reader)->complete, sum);
    memtick_close(reader);
}
"""


def test_a_cpp_client_reads_batches_with_names_and_without_generated_code(build, two_writers):
    Path("client.cpp").write_text(CLIENT)
    client = build(Path("client.cpp").resolve(), *LINK)
    answer = run(client, "trace.mtk").stdout
    assert answer.startswith("2000 1 ")
    assert run(client, "trace.mtk", "interpret").stdout == answer


def test_allocations_come_with_their_stacks(memtick, build):
    memtick.record(build("clients/three_blocks.c"))
    listing = run(build("clients/allocations.c", *LINK), "trace.mtk").stdout
    assert re.sub(r" main \S+", " main", listing).splitlines() == [
        "allocated 10 make main",
        "freed 10 make main",
        "allocated 20 make main",
        "resized 20 make main",
        "allocated 3000 main",
        "leaked 3000 main",
        "exit_group",
    ]


@pytest.mark.parametrize("source", ["trace", "text", "live"])
def test_running_out_of_memory_is_an_error(memtick, build, tiny, source):
    memtick.record(build("clients/three_blocks.c"))
    rows = memtick("dump", "--format=csv", "--tsc=-1000", FIXTURES / "version-2.mtk").stdout
    Path("text.csv").write_text(rows)
    words = {"trace": [1, "trace.mtk"], "text": [1, "text.csv"], "live": [1, "--", tiny]}[source]
    assert int(run(build("clients/starved.c", *LINK), *words, env=memtick.environment()).stdout) > 10
