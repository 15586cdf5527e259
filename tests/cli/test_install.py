"""Installed copies work away from the checkout, and their manuals and completions match the commands."""

import re
import shutil
from pathlib import Path

import pytest

from harness import MEMTICK, ROOT, commands, run
from programs import write_text

pytestmark = pytest.mark.unsanitized
BUILD_TIMEOUT = 900


def options_of(command):
    return re.findall(r"^ {2,6}(?:-., )?(--[\w-]+)", run(MEMTICK, command, "--help").stdout, re.MULTILINE)


def check_main_job(prefix):
    write_text("text", 20_000)
    run(prefix / "bin/memtick", "record", "-o", "trace.mtk", "--", "xz", "-T2", "-k", "text")
    assert run("xz", "-dc", "text.xz").stdout == Path("text").read_text()
    assert (
        len(run(prefix / "bin/memtick", "dump", "--addr=0-1", "--format=csv", "trace.mtk").stdout.split())
        == 1
    )
    assert "xz" in run(prefix / "bin/memtick", "info", "trace.mtk").stdout


def test_fresh_clone_runs_and_installs_anywhere(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    run("git", "-c", f"safe.directory={ROOT}/.git", "clone", "-q", ROOT.as_uri(), "a clone")
    result = run(
        "a clone/scripts/run", "record", "-o", "here.mtk", "--", "rev", input="ab\n", timeout=BUILD_TIMEOUT
    )
    assert result.stdout == "ba\n" and Path("here.mtk").exists()

    run("meson", "configure", "a clone/build", f"--prefix={tmp_path}/prefix")
    run("meson", "install", "-C", "a clone/build", timeout=BUILD_TIMEOUT)
    shutil.rmtree("a clone")
    check_main_job(Path("prefix").rename(tmp_path / "moved"))


def test_debian_package(tmp_path):
    package = run(ROOT / "scripts/deb", ".", timeout=BUILD_TIMEOUT).stdout.strip()
    assert "libzydis" in run("dpkg-deb", "--field", package, "Depends").stdout
    Path("root/var/lib/dpkg").mkdir(parents=True)
    run("dpkg", f"--root={tmp_path}/root", "--force-not-root,depends", "--log=log", "--install", package)
    usr = tmp_path / "root/usr"
    check_main_job(usr)
    assert (usr / "share/bash-completion/completions/memtick").exists()
    assert (usr / "share/zsh/vendor-completions/_memtick").exists()

    def manual(name):
        return run("zcat", usr / f"share/man/man1/{name}.1.gz").stdout.replace("\\-", "-")

    for command in commands():
        assert f"memtick-{command} (1)" in manual("memtick")
        assert all(option in manual(f"memtick-{command}") for option in options_of(command))


def bash_completions(line):
    script = """
        source /usr/share/bash-completion/bash_completion; source "$1"; COMP_LINE=$2 COMP_POINT=${#2}
        read -ra COMP_WORDS <<<"${2//=/ = }"; [[ $2 != *" " ]] || COMP_WORDS+=("")
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _memtick; echo "${COMPREPLY[@]}" """
    return run("bash", "-c", script, "-", ROOT / "packaging/memtick.bash", line).stdout


def zsh_completions(line):
    """Types the line and a Tab into an interactive zsh, which prints whatever is offered."""
    Path("functions").mkdir(exist_ok=True)
    shutil.copy(ROOT / "packaging/memtick.zsh", "functions/_memtick")
    Path("offered").write_text("")
    Path("setup").write_text(
        """
        fpath=($PWD/functions $fpath); autoload compinit; compinit -u
        compadd() {
            local -a found; builtin compadd -O found "$@"; print -l -- $found >>offered; builtin compadd "$@"
        }
        comppostfuncs=(exit)"""
    )
    script = (
        'zmodload zsh/zpty; zpty shell zsh -fi; zpty -w shell ". ./setup"; zpty -wn shell "$1"; zpty -r shell'
    )
    run("zsh", "-fc", script, "-", line + "\t", env=dict(HOME=Path.cwd(), PATH="/usr/bin", TERM="vt100"))
    return Path("offered").read_text()


@pytest.mark.parametrize("shell", [bash_completions, zsh_completions])
def test_completion(shell):
    def offered(typed):
        return {word.rstrip("=") for word in shell(f"{MEMTICK} {typed}").split()}

    Path("some.mtk").touch()
    assert offered("") >= set(commands())
    for command in commands():
        assert offered(f"{command} --") == set(options_of(command))
    assert offered("store ") == {"list", "prune", "path"}
    assert "some.mtk" in offered("info so")
    assert "sqlite3" in offered("record --time=exact -- sqlit")
