"""memtick sim's verdicts: each remedy names what is at fault, and applying it ends the misses."""

import re

import pytest
from harness import PROGRAMS, compile_program

# The kind of fault: what the summary calls it, the data, and words of the remedy.
FAULTS = {
    "members": ("False sharing", "job", "Put job.hits and job.limit on different lines"),
    "variables": ("False sharing", "first", "lines of their own: declare each alignas(64)"),
    "elements": ("False sharing", "tallies", "structure whose first member is alignas(64)"),
    "schedule": ("False sharing", "cells", "contiguous range, as OpenMP's schedule(static)"),
    "ranges": ("False sharing", "rows", "make each range a multiple of 64 bytes."),
    "structures": ("False sharing", "points", "keep those in separate arrays"),
    "in_one_block": ("False sharing", "make_blocks", "element or member its own line"),
    "in_two_blocks": ("False sharing", "make_blocks", "get each from aligned_alloc(64"),
    "one_sum": ("True sharing", "sums", "keep a copy per thread"),
    "one_lock": ("True sharing", "guards", "give each thread its own data and lock"),
    "progress": ("True sharing", "sums", "Hand it over less often"),
    "locale": ("Contention in libc.so.6", "", "on its own data: call it less often"),
    "allocations": ("Contention in malloc", "", "Threads contend in malloc: reuse blocks"),
}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    flags = ["-fopenmp", "-fno-toplevel-reorder"]
    return [
        compile_program(PROGRAMS / "sim/faults.c", folder / name, *flags, f"-D{name}")
        for name in ("FAULTY", "FIXED")
    ]


def heading_of(finding):
    if finding["library"]:
        return f"Contention in {finding['library']}"
    return f"{finding['kind'].capitalize()} sharing"


@pytest.mark.parametrize("kind", FAULTS)
def test_a_remedy_is_true_and_works(memtick, programs, kind):
    heading, data, remedy = FAULTS[kind]

    def matching(program):
        findings = memtick.json("sim", "--", program, kind)["sharing"]
        return [each for each in findings if heading_of(each) == heading and data in each["object"]]

    before = matching(programs[0])[0]
    assert remedy in before["remedy"] and before["coherence_misses"] >= 1000
    assert before["uses"][0]["writes"] == max(use["writes"] for use in before["uses"])
    assert sum(each["coherence_misses"] for each in matching(programs[1])) < 100


@pytest.mark.parametrize("kind", ["one_lock", "allocations", "schedule"])
def test_the_gate_counts_what_the_summary_calls_false_sharing(memtick, programs, kind):
    result = memtick("sim", "--top=50", "--fail-on-false-sharing=0", "--", programs[0], kind, status=None)
    shown = re.findall(r"^(\w+ sharing|Contention in \S+): ([\d,]+) misses", result.stderr, re.MULTILINE)
    assert shown and all(int(count.replace(",", "")) >= 100 for _, count in shown)
    false = [count for heading, count in shown if heading == "False sharing"]
    assert (result.status, len(false)) == ((3, 1) if kind == "schedule" else (0, 0))
    assert all(f"false sharing caused {count} misses" in result.stderr for count in false)


def test_an_array_is_one_finding(memtick, programs):
    findings = memtick.json("sim", "--", programs[0], "schedule")["sharing"]
    (cells,) = [each for each in findings if "cells" in each["object"]]
    assert cells["lines"] >= 500 and cells["coherence_misses"] > 20 * cells["lines"]


SCAN = """
#include <pthread.h>
static volatile char table[64 << 20];
static _Alignas(64) volatile long pair[2];
static void *count(void *me) { for (int i = 0; i < 300; i++) pair[(long)me]++; return 0; }
static pthread_barrier_t start;
static void *both(void *me) { pthread_barrier_wait(&start); return count(me); }
int main(void) {
    pthread_t threads[2];
    pthread_barrier_init(&start, 0, 2);
    for (long i = 0; i < 2; i++) pthread_create(&threads[i], 0, both, (void *)i);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
    for (unsigned i = 0; i < sizeof table; i += 64) table[i]++;
}
"""


def test_the_summary_leads_with_what_costs_most(memtick, build_text):
    summary = memtick("sim", "--", build_text(SCAN, "-Wl,-z,now")).stderr
    assert summary.index("table (") < summary.index("False sharing") and len(summary.splitlines()) <= 40
