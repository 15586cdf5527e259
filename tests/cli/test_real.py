"""Debian's own programs and language runtimes print the same traced as natively."""

import re
from pathlib import Path

import pytest

from harness import MEMTICK, PROGRAMS, run
from programs import write_text

RUNTIMES = PROGRAMS / "runtimes"
COMMANDS = {
    "xz": "xz -T2 -0 --block-size=100KiB -c text | xz -d | cksum",
    "sort": "sort --parallel=2 text | uniq | gzip | md5sum",
    "sqlite": "sqlite3 :memory: 'CREATE TABLE t(line)' '.import text t' 'SELECT max(line), count(*) FROM t'",
    "perl": "perl -ne '$seen{$_}++ for split; END { print scalar %seen }' text",
    "openssl": "openssl dgst -sha256 text; openssl enc -chacha20 -pbkdf2 -nosalt -k key -in text | cksum",
    "git": "git init -q repo; git -C repo hash-object -w ../text",
    "gcc": "echo 'int main(void) { return 3; }' | gcc -O2 -xc - -o three; ./three; echo $?",
    "python": "python3 -c 'import ctypes, multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))'",
    "luajit": f"luajit {RUNTIMES}/traces.lua",
    "node": f"node {RUNTIMES}/tiers.js",
}


def same_as_native(memtick, *program):
    wanted = run(*program).stdout
    assert wanted and memtick.record(*program).stdout == wanted
    assert memtick.info()["complete"]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in ("xz", "luajit") else pytest.mark.unsanitized)
        for name in COMMANDS
    ],
)
def test_program(memtick, name):
    write_text("text", 50_000)
    same_as_native(memtick, "sh", "-c", COMMANDS[name])


@pytest.mark.unsanitized
def test_go(memtick, tmp_path):
    run("env", f"GOCACHE={tmp_path}/cache", f"HOME={tmp_path}", "go", "build", RUNTIMES / "preemption.go")
    same_as_native(memtick, "./preemption")


@pytest.mark.unsanitized
def test_jvm(memtick):
    run("javac", "-d", ".", RUNTIMES / "Safepoints.java")
    same_as_native(memtick, "java", "-Xmx64m", "Safepoints")


def vdso_pages(memtick, prefix):
    """A pattern for the pcs of the vDSO, whose path depends on the time."""
    mapping = memtick.record("grep", "vdso", "/proc/self/maps", prefix=prefix).stdout.split()[0]
    start, end = (int(address, 16) >> 12 for address in mapping.split("-"))
    return "|".join(f"^{page:#x}...," for page in range(start, end))


def digest(trace, left_out):
    """A checksum of every access's pc, kind, size and address, in order."""
    script = '"$0" dump --format=memtrace "$1" | grep -vE "$2" | cut -d, -f1-4 | cksum'
    return run("bash", "-o", "pipefail", "-c", script, MEMTICK, trace, left_out).stdout


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "command",
    [
        "gzip -c text",
        "xz -0 -c text",
        "sort --parallel=1 -S 1M text",
        "sed -E s/(a+|o)[st]/<\\1>/g text",
        "sqlite3 :memory: SELECT(sum(value*value%7))FROM(generate_series(1,3000))",
        "openssl dgst -sha512 text",
    ],
    ids=lambda command: command.split()[0],
)
def test_compact_log_matches_the_reference(memtick, command):
    write_text("text", 3000)
    fixed = ["setarch", "-R"]
    if run(*fixed, "true", status=None).status:
        pytest.skip("address randomisation cannot be turned off here")
    modes = {"reference": ["--reference"], "compact": [], "exact": ["--time=exact"]}
    # glibc's AVX-512 strcmp masks its reads by the bytes past a string's end, which may be random.
    repeatable = {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512VL"}
    for trace, flags in modes.items():
        memtick.record(*command.split(), flags=flags, trace=trace, prefix=fixed, env=repeatable)
    assert memtick.info("compact")["reads"] > 100_000
    vdso = vdso_pages(memtick, fixed)
    assert digest("compact", vdso) == digest("reference", vdso) == digest("exact", vdso)


@pytest.mark.unsanitized
def test_reads_agree_with_cachegrind(memtick):
    write_text("text", 100_000)
    memtick.record("gzip", "-c", "text")
    run("valgrind", "--tool=cachegrind", "--cachegrind-out-file=counts", "gzip", "-c", "text")
    events, totals = re.findall(r"^(?:events|summary): (.*)", Path("counts").read_text(), re.MULTILINE)
    counts = dict(zip(events.split(), map(int, totals.split())))
    info = memtick.info()
    assert info["reads"] == pytest.approx(counts["Dr"], rel=0.02)
    assert info["instructions"] == pytest.approx(counts["Ir"], rel=0.02)
