"""memtick store, on entries laid out as docs/store.md says."""

import os
import time

import pytest


def add_entry(memtick, number, source, days=0):
    images = memtick.store / "images"
    memtick("store", "list")
    stem = f"{number:032x}-{0:016x}"
    (images / f"{stem}.image").write_bytes(os.urandom(100 << 10))
    (images / f"{stem}.label").write_bytes(b"record\0" + source)
    for file in images.glob(f"{stem}.*"):
        os.utime(file, (time.time() - days * 86400,) * 2)


def sources(memtick):
    return [image["source"] for image in memtick.json("store", "list")["images"]]


@pytest.mark.parametrize(
    "settings, wanted",
    [
        ({"MEMTICK_STORE": "here"}, "{}/here"),
        ({"XDG_CACHE_HOME": "/cache", "HOME": "/home/x"}, "/cache/memtick"),
        ({"XDG_CACHE_HOME": "relative", "HOME": "/home/x"}, "/home/x/.cache/memtick"),
    ],
)
def test_path(cold_memtick, tmp_path, settings, wanted):
    result = cold_memtick("store", "path", env={"MEMTICK_STORE": ""} | settings)
    assert result.stdout == wanted.format(tmp_path) + "\n"
    assert not list(tmp_path.iterdir())


def test_list_is_by_last_use_and_stays_text(cold_memtick):
    assert "0 images" in cold_memtick("store", "list").stdout
    add_entry(cold_memtick, 1, b"old", days=2)
    add_entry(cold_memtick, 2, b"new\x1b[2J\xff")
    lines = cold_memtick("store", "list").stdout.splitlines()
    assert [line.split()[-1] for line in lines[1:3]] == ["new\\x1b[2J\\xff", "old"]
    assert lines[3].startswith("2 images")


@pytest.mark.parametrize(
    "flags, kept", [([], "abc"), (["--unused=5"], "ab"), (["--limit=150KiB"], "a"), (["--all"], "")]
)
def test_prune(cold_memtick, flags, kept):
    for number, (source, days) in enumerate([(b"a", 1), (b"b", 2), (b"c", 9), (b"/gone/for/good", 0)]):
        add_entry(cold_memtick, number, source, days)
    assert f"Removed {4 - len(kept)} image" in cold_memtick("store", "prune", *flags).stdout
    assert sources(cold_memtick) == list(kept)


@pytest.mark.parametrize(
    "arguments",
    [[], ["clean"], ["list", "path"], ["list", "--all"], ["prune", "--limit=big"], ["prune", "--unused=x"]],
)
def test_bad_usage(cold_memtick, arguments):
    assert "--help" in cold_memtick("store", *arguments, status=2).stderr


def test_bad_limit_is_named(cold_memtick):
    result = cold_memtick("store", "list", env={"MEMTICK_STORE_LIMIT": "lots"}, status=1)
    assert "MEMTICK_STORE_LIMIT" in result.stderr
