"""The trace holds exactly the accesses that a program knows it made."""

import os
from pathlib import Path

import pytest

import random_code
from harness import run
from programs import EXIT_SKIP, arena_offsets, build_variant, setting, variants

MODES = {"interpolated": [], "exact": ["--time=exact"], "reference": ["--reference"]}


def assert_same_list(got, wanted, title):
    """Like ==, but quick and brief about long lists."""
    for index, (one, other) in enumerate(zip(got, wanted)):
        assert one == other, f"{title}: access {index}, after {got[max(index - 3, 0):index]}"
    assert len(got) == len(wanted), title


@pytest.mark.parametrize("source, kind", variants("exact"))
def test_listed_accesses(cold_memtick, source, kind):
    program = build_variant(source, kind)
    run(program)
    modes = setting(source, "times") or list(MODES)
    for mode in [modes[0], *modes]:  # the first with an empty store and with a full one
        arena, *wanted = cold_memtick.record(program, flags=MODES[mode], timeout=30).stdout.splitlines()
        rows = cold_memtick.accesses(f"--addr={arena}")
        any_size = {index for index, line in enumerate(wanted) if "*" in line}
        got = [f"{r['kind']} {'*' if n in any_size else r['size']} {r['addr']}" for n, r in enumerate(rows)]
        assert wanted
        assert_same_list(got, wanted, mode)
        stamps = [int(row["tsc"], 0) for row in rows]
        assert stamps == sorted(stamps) and stamps[0] > 0


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_CODE_SEEDS", 12))))
def test_random_code(memtick, build, seed):
    Path("code.s").write_text(random_code.generate(seed))
    program = build("record/random_code.c", "code.s", *(["-no-pie"] if seed % 2 else []))
    twin = run(program, "twin", status=None)
    if twin.status == EXIT_SKIP:
        pytest.skip("no room for the arena")
    summary, *wanted = twin.stdout.splitlines()
    assert twin.status == 0 and len(wanted) > 1000
    for mode, flags in MODES.items():
        arena, checksum, start = memtick.record(program, flags=flags, timeout=30).stdout.split()
        assert checksum == summary.split()[1], mode
        rows = memtick.accesses(f"--addr={arena}")
        got = [f"{r['kind']} {r['size']} {r['addr']} {int(r['pc'], 16) - int(start, 16):#x}" for r in rows]
        assert_same_list(got, wanted, mode)


@pytest.mark.parametrize("mode", MODES)
def test_totals_under_a_timer(memtick, build, mode):
    _, rounds, ticks = memtick.record(build("record/timer_totals.c"), flags=MODES[mode]).stdout.split()
    offsets = arena_offsets(memtick)
    assert offsets.count(4096) == int(ticks)
    assert_same_list([at for at in offsets if at != 4096], [8 * (n % 512) for n in range(int(rounds))], mode)


@pytest.mark.parametrize("mode", MODES)
def test_counts_from_first_instruction_to_last(memtick, build, mode):
    memtick.record(build("record/counted.c", "-nostdlib", "-static"), flags=MODES[mode])
    info = memtick.info()
    wanted = dict(complete=True, processes=1, threads=1, instructions=400_004, reads=0, writes=100_000)
    assert {key: info[key] for key in wanted} == wanted


@pytest.mark.parametrize("count", [0, 1, 4096])
def test_repeated_string_is_one_instruction(memtick, build_text, count):
    code = f"lea -8192(%rsp), %rdi; mov ${count}, %ecx; rep stosb; mov $60, %eax; xor %edi, %edi; syscall"
    memtick.record(build_text(f'__asm__(".globl _start; _start: {code}");', "-nostdlib", "-static"))
    info = memtick.info()
    assert (info["instructions"], info["writes"]) == (6, count)
