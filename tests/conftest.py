"""Fixtures for the command tests. Each test runs in an empty directory of its own."""

import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import PROGRAMS, Memtick, compile_program  # noqa: E402
from traces import tiny, two_writers  # noqa: E402, F401

# A script's background job ignores the first two, and nohup the last. Programs under test would inherit that.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("PATH", "/usr/bin:/usr/sbin:/bin:/sbin")
    monkeypatch.setenv("MEMTICK_STORE", str(tmp_path / "store"))
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    return tmp_path_factory.mktemp("shared") / "store"


@pytest.fixture
def memtick(shared_store):
    """memtick with a store that earlier tests have warmed."""
    return Memtick(shared_store)


@pytest.fixture
def cold_memtick(tmp_path):
    """memtick with an empty store."""
    return Memtick(tmp_path / "store")


@pytest.fixture
def build(tmp_path):
    """build(SOURCE, FLAGS..., name=None) compiles a file under tests/programs, or at an absolute path."""

    def build(source, *flags, name=None):
        return compile_program(PROGRAMS / source, tmp_path / (name or Path(source).stem), *flags)

    return build


@pytest.fixture
def build_text(tmp_path, build):
    """build_text(C_CODE, FLAGS..., name="program") compiles a few lines."""

    def build_text(code, *flags, name="program"):
        source = tmp_path / f"{name}.c"
        source.write_text(code)
        return build(source, *flags, name=name)

    return build_text
