"""memtick sim's default order keeps apart what the program does, and overlaps the rest, on any CPUs."""

import os
import re
import shutil
from pathlib import Path

import pytest
import race_free
from harness import PROGRAMS, run

ONE_CPU = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
ORDER = PROGRAMS / "order"
on_any_cpus = pytest.mark.parametrize("cpus", [[], ONE_CPU], ids=["free", "pinned"])


def check_phases(memtick, build_text, cpus, phases, workers, as_processes, flag):
    program = build_text(race_free.source(phases, workers, as_processes), flag)
    results = memtick.json("sim", "--", *cpus, program)
    assert race_free.out_of_bounds(phases, results) == {}


@on_any_cpus
@pytest.mark.parametrize("kind", race_free.KINDS, ids=lambda kind: kind.__name__)
def test_each_primitive(memtick, build_text, cpus, kind):
    check_phases(memtick, build_text, cpus, race_free.every_phase(kind, 3), 3, False, "-O2")


@pytest.mark.unsanitized
@pytest.mark.parametrize("seed", range(12))
def test_random_race_free_programs(memtick, build_text, seed):
    check_phases(memtick, build_text, ONE_CPU if seed % 2 else [], *race_free.random_program(seed))


def check_library(memtick, cpus, program, apart, together):
    """Each function that is kept apart has at most 18 turns, and each other 5,000 updates a thread."""
    misses = {}
    for row in memtick.json("sim", "--", *cpus, program)["functions"]:
        if name := re.search(r"(apart|together)_(by|in|under|with)_\w+", row["function"]):
            misses[name[0]] = row["true_sharing"] + row["false_sharing"]
    kept_apart = {name: count for name, count in misses.items() if name.startswith("apart")}
    assert len(kept_apart) == apart and max(kept_apart.values()) <= 18, misses
    assert all(misses[f"together_{name}"] >= 2500 for name in together), str(misses)


@pytest.mark.unsanitized
@on_any_cpus
def test_the_cpp_library(memtick, build, cpus):
    program = build("order/standard.cpp", "-std=c++20")
    check_library(memtick, cpus, program, 6, ["under_mutex", "under_shared_lock", "with_shared_pointer"])


@pytest.mark.unsanitized
@on_any_cpus
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_openmp(memtick, cpus, compiler):
    run(compiler, "-O2", "-g", "-fopenmp", ORDER / "openmp.c", "-o", "openmp")
    check_library(memtick, cpus, "./openmp", 7, ["in_region", "with_atomic"])


@pytest.mark.unsanitized
@on_any_cpus
def test_rust(memtick, cpus):
    run("rustc", "-O", ORDER / "standard.rs")
    check_library(memtick, cpus, "./standard", 5, ["under_mutex", "under_read_lock", "with_arc"])


@pytest.mark.unsanitized
@on_any_cpus
def test_go(memtick, cpus, tmp_path):
    run("env", f"GOCACHE={tmp_path}/cache", f"HOME={tmp_path}", "go", "build", ORDER / "standard.go")
    check_library(memtick, cpus, "./standard", 5, [])


@pytest.mark.unsanitized
def test_the_jvm(memtick):
    shutil.copy(ORDER / "Standard.java", ".")
    run("javac", "Standard.java")
    objects = memtick.json("sim", "--", "java", "-Xmx64m", "Standard")["objects"]
    (apart,) = [row for row in objects if row["object"] == f"mapping of {Path('apart').resolve()}"]
    assert 0 < apart["true_sharing"] + apart["false_sharing"] <= 6 * 12


SPINNER = """
#include <pthread.h>
#include <unistd.h>
static _Alignas(64) struct { volatile long flag, count; } line;
__attribute__((noipa)) static void *spin(void *unused) {
    while (!line.flag) __builtin_ia32_pause();
    return unused;
}
int main(int argc, char **argv) {
    pthread_t thread;
    pthread_create(&thread, 0, spin, 0);
    usleep(argc > 1 ? 200000 : 20000);
    for (int i = 0; i < 100000; i++) line.count++;
    line.flag = 1;
    pthread_join(thread, 0);
}
"""


@on_any_cpus
def test_spinning_lasts_as_long_as_the_model_waits(memtick, build_text, cpus):
    program = build_text(SPINNER)
    short, long = (memtick.json("sim", "--", *cpus, program, *more) for more in ([], ["longer"]))
    assert long["spinning"]["recorded_instructions"] > 2 * short["spinning"]["recorded_instructions"]
    assert long["instructions"] == pytest.approx(short["instructions"], rel=0.02)
    for results in (short, long):
        (row,) = [row for row in results["functions"] if row["function"] == "spin"]
        assert 30_000 <= row["false_sharing"] <= row["reads"] <= 100_000


@pytest.mark.unsanitized
def test_ten_runs_agree(memtick, build_text):
    phases = [kind(ways[0], 3, 4, 3000) for kind, ways in race_free.KINDS.items()]
    program = build_text(race_free.source(phases, 3, False))
    runs = [memtick.json("sim", "--", *(ONE_CPU if i % 2 else []), program) for i in range(10)]
    counts = [results["coherence_misses"] for results in runs]
    assert max(counts) <= 1.1 * min(counts)


@pytest.mark.unsanitized
def test_every_way_of_simulating_gives_the_same_counts(memtick, build):
    memtick.record(build("sim/stencil.c", "-fopenmp"))

    def counts(*flags, **options):
        results = memtick.json("sim", *flags, "trace.mtk", **options)
        return [results[key] for key in ("instructions", "levels", "tlbs", "sharing", "functions", "threads")]

    plain = counts()
    assert plain[3][0]["coherence_misses"] > 1000
    assert counts(prefix=ONE_CPU) == plain
    assert counts("--also=L2_size=2M") == plain
    assert counts("--reuse=exact") == plain
