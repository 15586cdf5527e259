"""Code is translated once, and what is kept is never stale or trusted when damaged."""

import os
import random
import shutil
from pathlib import Path

import pytest

from harness import Memtick, finish
from programs import build_variant, write_text

PIPELINE = ["sh", "-c", "echo abc | rev"]


def translated(memtick, *program, **options):
    memtick.record(*program, **options)
    return memtick.info()["blocks_translated"]


def stored_files(memtick):
    return [path for path in memtick.store.rglob("*") if path.is_file() and path.stat().st_size]


def test_repeated_run_translates_nothing(cold_memtick):
    write_text("text", 2000)
    assert translated(cold_memtick, "gzip", "-kf", "text") > 1000
    assert translated(cold_memtick, "gzip", "-kf", "text") < 1000  # replacing a file is a new path
    assert translated(cold_memtick, "gzip", "-kf", "text") == 0


def test_prepare_covers_the_program_and_its_libraries(cold_memtick):
    program = build_variant("same/computed_goto.c")
    cold = translated(Memtick(Path("other").resolve()), program)
    assert not cold_memtick("prepare", program).stdout
    listing = cold_memtick("store", "list").stdout
    assert all(name in listing for name in ("computed_goto", "libinterpreter.so", "libc.so.6", "ld-linux"))
    assert translated(cold_memtick, program) < cold / 20


@pytest.mark.parametrize("program", ["./missing", "/etc/passwd"])
def test_prepare_names_what_it_cannot_read(cold_memtick, program):
    result = cold_memtick("prepare", program, status=None)
    assert result.status > 0 and program in result.stderr


def test_copy_of_a_binary_shares_its_image(cold_memtick):
    for name in ("a", "b"):
        shutil.copy("/bin/true", name)
    cold_memtick.record("./a")
    assert translated(cold_memtick, "./b") == 0


def test_binary_patched_in_place_with_its_old_time_and_build_id(memtick, build_text):
    program = build_text("int main(void) { return 0x5a5a5a01; }")
    memtick.record(program, status=1)
    before, contents = program.stat(), program.read_bytes()
    with program.open("r+b") as file:
        file.seek(contents.index(b"\xb8\x01\x5a\x5a\x5a") + 1)
        file.write(b"\2")
    os.utime(program, ns=(before.st_atime_ns, before.st_mtime_ns))
    memtick.record(program, status=2)


def test_binary_replaced_during_a_run(memtick):
    script = "cp /bin/true x; ./x; echo $?; cp /bin/false x; ./x; echo $?"
    assert memtick.record("sh", "-c", script).stdout == "0\n1\n"


def test_concurrent_runs_share_a_cold_store(cold_memtick):
    runs = [cold_memtick.start("record", "-o", f"{n}.mtk", "--", *PIPELINE) for n in range(8)]
    for n, result in enumerate(map(finish, runs)):
        assert (result.status, result.stdout) == (0, "cba\n"), result.stderr
        assert cold_memtick.info(f"{n}.mtk")["complete"]
    assert translated(cold_memtick, *PIPELINE) < 100


def flip_bytes(contents, dice):
    changed = bytearray(contents)
    for _ in range(1 + len(changed) // 2000):
        changed[dice.randrange(len(changed))] ^= 0x55
    return changed


DAMAGE = {
    "emptied": lambda contents, dice: b"",
    "cut": lambda contents, dice: contents[: dice.randrange(len(contents))],
    "zeroed": lambda contents, dice: bytes(len(contents)),
    "tail-zeroed": lambda contents, dice: contents[: len(contents) // 2].ljust(len(contents), b"\0"),
    "extended": lambda contents, dice: contents + dice.randbytes(5000),
    "flipped": flip_bytes,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_store_is_rebuilt(cold_memtick, damage):
    cold_memtick.record("echo", "hello")
    dice = random.Random(1)
    for path in sorted(stored_files(cold_memtick)):
        path.write_bytes(DAMAGE[damage](path.read_bytes(), dice))
    assert cold_memtick.record("echo", "hello").stdout == "hello\n"
    assert translated(cold_memtick, "echo", "hello") == 0


def test_copied_store_is_warm(cold_memtick):
    cold_memtick.record("echo")
    copy = Memtick(shutil.copytree(cold_memtick.store, Path("copy").resolve()))
    shutil.rmtree(cold_memtick.store)
    assert translated(copy, "echo") == 0


def test_store_is_private(cold_memtick):
    cold_memtick.record("true", umask=0)
    assert stored_files(cold_memtick) and cold_memtick.store.stat().st_mode & 0o077 == 0


def test_store_removed_during_a_run(cold_memtick):
    script = f"rm -r '{cold_memtick.store}'; echo abc | rev"
    assert cold_memtick.record("sh", "-c", script).stdout == "cba\n"


def test_trace_reads_without_the_binary_or_the_store(cold_memtick, build):
    program = build("record/counted.c", "-nostdlib", "-static")
    cold_memtick.record(program)
    program.unlink()
    shutil.rmtree(cold_memtick.store)
    assert len(cold_memtick.accesses()) == 100_000


@pytest.mark.parametrize("layout", ["separate-code", "noseparate-code"])
def test_library_aligned_to_two_megabytes_is_stored(cold_memtick, build_text, layout):
    code = "__attribute__((constructor)) static void start(void) {}"
    library = build_text(
        code, "-shared", "-fPIC", f"-Wl,-z,max-page-size=0x200000,-z,{layout}", name="libwide.so"
    )
    command = ["env", f"LD_PRELOAD={Path(library).resolve()}", "true"]
    assert not cold_memtick.record(*command).stderr
    assert translated(cold_memtick, *command) == 0
