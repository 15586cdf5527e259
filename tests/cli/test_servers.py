"""Servers, traced on loopback, answer their own clients and shut down cleanly."""

import contextlib
import os
import signal
import socket
from pathlib import Path

import pytest

from harness import finish, kill_group, run, wait_until

pytestmark = pytest.mark.unsanitized
HOST = "127.0.0.1"


@pytest.fixture
def port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def serving(memtick, port, *command):
    """Runs the server until the body is done, then sends it the SIGTERM that a service manager would."""

    def listening():
        assert server.poll() is None, finish(server).stderr
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    server = memtick.start("record", "-o", "trace.mtk", "--", *command)
    try:
        wait_until(listening)
        yield
        server.send_signal(signal.SIGTERM)
        result = finish(server)
        assert result.status == 0, result.stderr
    finally:
        if server.returncode is None:
            kill_group(server)
    assert memtick.info()["complete"]


def test_redis(memtick, port):
    def ask(*words):
        return run("redis-cli", "-h", HOST, "-p", port, *words).stdout.strip()

    with serving(memtick, port, "redis-server", "--bind", HOST, "--port", port, "--save", ""):
        run("redis-benchmark", "-h", HOST, "-p", port, "-q", "-n", 2000, "-c", 8, "-t", "incr,lpush")
        assert ask("llen", "mylist") == ask("get", "counter:__rand_int__") == "2000"
        assert ask("eval", "return 6 * 7", 0) == "42"
        ask("bgsave")
        wait_until(Path("dump.rdb").exists)
    assert memtick.info()["processes"] == 2


def test_memcached(memtick, port):
    user = ["-u", "nobody"] if os.getuid() == 0 else []
    servers = f"--servers={HOST}:{port}"
    Path("key").write_text("value")
    with serving(memtick, port, "memcached", "-l", HOST, "-p", port, "-U", 0, "-t", 2, *user):
        run("memcslap", servers, "--concurrency=4", "--execute-number=300")
        run("memccp", servers, "key")
        assert run("memccat", servers, "key").stdout == "value\n"
    assert memtick.info()["threads"] > 2


def test_nginx(memtick, port, tmp_path):
    temporary = "".join(
        f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    Path("nginx.conf").write_text(
        f"""
        daemon off; worker_processes 2; pid nginx.pid; events {{}}
        http {{ access_log off; {temporary} server {{ listen {HOST}:{port}; return 200 hello; }} }}"""
    )
    with serving(memtick, port, "nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "errors"):
        report = " ".join(run("ab", "-n", 1000, "-c", 8, f"http://{HOST}:{port}/").stdout.split())
        assert "Complete requests: 1000 Failed requests: 0" in report and "Length: 5 bytes" in report
    assert memtick.info()["processes"] == 3 and not Path("errors").read_text()
