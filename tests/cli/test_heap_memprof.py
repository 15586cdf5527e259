"""`memtick heap` on LuaJIT's memprof streams."""

from pathlib import Path

import pytest

SYMBOL, ALLOCATE, FREE, RESIZE = range(4)
INTERNAL, LUA, C, TRACE = (source << 2 for source in range(1, 5))


def encode(*fields):
    out = bytearray()
    for field in fields:
        if isinstance(field, str):
            out += encode(len(field.encode())) + field.encode()
            continue
        while field >= 0x80:
            out.append(field & 0x7F | 0x80)
            field >>= 7
        out.append(field)
    return bytes(out)


def stream(symbols, events, versions=(3, 3)):
    parts = zip((b"ljs", b"ljm"), versions, (symbols, events))
    return b"".join(
        magic + bytes([version, 0, 0, 0]) + b"".join(encode(*record) for record in records) + b"\x80"
        for magic, version, records in parts
    )


SYMBOLS = [(0, 0x1000, "@app.lua", 3), (1, 0x5000, "string_rep"), (1, 0x6000, "f"), (2, 7, 0x1000, 12)]
EVENTS = [
    (LUA | ALLOCATE, 0x1000, 10, 0xA000, 100),
    (LUA | ALLOCATE, 0x1000, 10, 0xB000, 100),
    (C | RESIZE, 0x5010, 0xA000, 100, 0xC000, 400),
    (TRACE | ALLOCATE, 7, 0xD000, 32),
    (INTERNAL | FREE, 0xD000, 32),
    (INTERNAL | FREE, 0xE000, 999),  # older than the profile
    (LUA | SYMBOL, 0x1000, "@next.lua", 1),
    (LUA | ALLOCATE, 0x1000, 10, 0xD000, 8),
]


def profile(memtick, data):
    Path("memprof.bin").write_bytes(data)
    found = memtick.json("heap", "memprof.bin")
    return found, {site["function"]: site for site in found["sites"]}


def test_events_are_placed_by_the_symbols_of_their_time(memtick):
    found, sites = profile(memtick, stream(SYMBOLS, EVENTS))
    keys = ("allocations", "bytes", "leaked_bytes")
    assert {name: tuple(site[key] for key in keys) for name, site in sites.items()} == {
        "app.lua:10": (2, 200, 100),
        "string_rep": (1, 400, 400),
        "TRACE [7] started at app.lua:12": (1, 32, 0),
        "next.lua:10": (1, 8, 8),
        "INTERNAL": (0, 0, 0),
    }
    assert (sites["app.lua:10"]["file"], sites["app.lua:10"]["line"]) == ("app.lua", 10)
    assert [link["function"] for link in sites["string_rep"]["replaced"]] == ["app.lua:10"]
    assert (sites["INTERNAL"]["frees_made"], sites["INTERNAL"]["bytes_released"]) == (2, 1031)
    assert (found["peak_bytes"], found["complete"]) == (532, True)
    summary = memtick("heap", "memprof.bin")
    assert "freed 1 from TRACE [7] started at app.lua:12" in summary.stdout and summary.stderr == ""


@pytest.mark.parametrize(
    "versions, trace, event, name",
    [
        ((1, 1), [], (C | ALLOCATE, 0x77), "CFUNC 0x77"),
        ((1, 2), [], (TRACE | ALLOCATE, 7, 0x9000), "TRACE [7]"),
        ((2, 2), [(1, 7, 900, 0x1000, 12)], (TRACE | ALLOCATE, 7, 900), "TRACE [7] started at app.lua:12"),
        ((2, 2), [(1, 7, 900, 0x1000, 12)], (TRACE | ALLOCATE, 7, 910), "TRACE [7]"),
        ((2, 3), [(1, 7, 0x1000, 12)], (TRACE | ALLOCATE, 7), "TRACE [7] started at app.lua:12"),
    ],
)
def test_older_versions(memtick, versions, trace, event, name):
    _, sites = profile(memtick, stream(SYMBOLS[:1] + trace, [EVENTS[0], (*event, 0xF000, 5)], versions))
    assert {name: site["bytes"] for name, site in sites.items()} == {"app.lua:10": 100, name: 5}


def test_a_cut_stream_reads_up_to_the_cut(memtick):
    whole = stream(SYMBOLS, EVENTS)
    counts = []
    for length in range(2, len(whole), 3):
        found, _ = profile(memtick, whole[:length])
        assert not found["complete"]
        counts.append(found["allocations"])
    assert counts == sorted(counts) and set(counts) >= {0, 1, 2, 3, 4}
    assert "cut short" in memtick("heap", "memprof.bin").stderr


@pytest.mark.parametrize(
    "old, new, cause",
    [
        (b"ljs\3", b"ljs\4", "version 4"),
        (b"ljm\3", b"ljm\0", "version 0"),
        (b"ljm", b"ljp", "magic"),
        (b"ljs", b"abc", "magic"),
    ],
)
def test_a_wrong_magic_or_version_is_named(memtick, old, new, cause):
    Path("memprof.bin").write_bytes(stream(SYMBOLS, EVENTS).replace(old, new))
    assert cause in memtick("heap", "--json=out.json", "memprof.bin", status=1).stderr
    assert not Path("out.json").exists()


def test_a_chunk_of_several_lines_keeps_to_one(memtick):
    _, sites = profile(memtick, stream([(0, 0x1000, "local a = {}\nreturn a", 0)], EVENTS[:1]))
    (name,) = sites
    assert name.startswith('[string "local a = {}..."') and name.endswith(":10")
