"""memtick report, as Chromium shows it."""

import html
import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from harness import PROGRAMS, Memtick, compile_program, run

MARKUP = "<!--<script><img src=x onerror=alert(1)>"

# Added to the page: uses it as a person would, and notes what then shows.
VISIT = """<script>
addEventListener("load", () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((node) => node.textContent);
  const press = (key) => all("#heat-map")[0].dispatchEvent(new KeyboardEvent("keydown", { key }));
  const picture = () => all("#heat-map")[0].toDataURL();
  const pixels = (canvas) => canvas.getContext("2d").getImageData(canvas.width / 2, 0, 300, 400).data;
  const seen = {
    headings: texts("h2"),
    title: texts("h1")[0],
    finding: texts("#findings summary")[0],
    written: all("#findings .finding")[0].querySelectorAll(".written").length,
    source: texts("#source td"),
    flame: texts(".flame button"),
    images: all("img").length,
    curves: all("svg polyline").length,
    shades: all("canvas").map((canvas) => new Set(new Uint32Array(pixels(canvas).buffer)).size),
    colours: ["backgroundColor", "color"].map((name) => getComputedStyle(document.body)[name]),
    overflows: document.documentElement.scrollWidth > innerWidth,
  };
  const whole = picture();
  press("+");
  seen.zooms = picture() !== whole;
  press("0");
  seen.resets = picture() === whole;
  all("#functions th button")[1].click();
  seen.sorted = texts("#functions td:nth-child(2)").map((text) => Number(text.replaceAll(",", "")));
  document.body.replaceChildren(JSON.stringify(seen));
});
</script>"""

READ = """<script>
addEventListener("load", () => {
  const texts = (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent);
  const cells = heatBands().flatMap((band) => band.counts.map((count, time) => count > 50 && [count,
    describeCell((time + 0.5) / windowCount, (band.top + band.bottom) / 2 / HEAT.height)])).filter(Boolean);
  const weight = document.querySelector("#heap select");
  weight.value = "leaked_bytes";
  weight.dispatchEvent(new Event("change"));
  document.body.replaceChildren(JSON.stringify({
    cells, warnings: texts(".warning"), headlines: texts(".finding.plain"), leaks: texts(".flame button"),
    strips: texts("#findings .finding .bytes > span"), data: texts("#objects details div"),
    stacks: results.heap.stacks.map((stack) => stack.frames.map((frame) => results.heap.functions[frame])),
  }));
});
</script>"""


@pytest.fixture(scope="module")
def page(tmp_path_factory, shared_store):
    folder = tmp_path_factory.mktemp("report")
    source = folder / f"{MARKUP}.c"
    source.write_text((PROGRAMS / "sim/two_workers.c").read_text().replace("UPDATE", f"</script>{MARKUP}"))
    program = compile_program(source, folder / MARKUP)
    Memtick(shared_store)("report", "-o", folder / "page.html", "--", program, "reused", "together", 100000)
    return folder / "page.html"


def visit(page, *flags, script=VISIT):
    Path("visited.html").write_text(page.read_text().replace("</body>", script))
    quiet = (
        "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update"
    )
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    profile = f"--user-data-dir={Path('profile').resolve()}"
    address = Path("visited.html").resolve().as_uri()
    command = [shutil.which("chromium"), *quiet.split(), *sandbox, profile, "--window-size=1200,900", *flags]
    result = run(*command, "--enable-logging=stderr", "--dump-dom", address)
    assert "CONSOLE" not in result.stderr
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", result.stdout, re.DOTALL)[1]))


def brightness(colour):
    return sum(map(int, re.findall(r"\d+", colour))) / 3


@pytest.mark.unsanitized
def test_the_page_shows_the_findings_first_and_answers_keys(page):
    seen = visit(page)
    assert seen["headings"][0] == "Findings" and len(seen["headings"]) == 10
    assert seen["finding"].startswith("False sharing on heap block from make_old")
    assert seen["written"] >= 16 and seen["curves"] == 3 and min(seen["shades"]) > 2
    assert any(box.startswith("make_old") for box in seen["flame"])
    assert seen["zooms"] and seen["resets"] and not seen["overflows"]
    assert len(seen["sorted"]) > 20 and seen["sorted"] == sorted(seen["sorted"], reverse=True)
    assert MARKUP in seen["title"] and any(f"</script>{MARKUP}" in cell for cell in seen["source"])
    assert seen["images"] == 0
    assert brightness(seen["colours"][0]) > brightness(seen["colours"][1]) + 150


@pytest.mark.unsanitized
def test_the_page_follows_a_dark_theme(page):
    background, ink = visit(page, "--blink-settings=preferredColorScheme=0")["colours"]
    assert brightness(ink) > brightness(background) + 150


def test_the_page_needs_nothing_else(page):
    text = page.read_text()
    assert "default-src 'none'" in text and text.count("</script>") == 2
    assert len(text) < 4 << 20


def test_a_failed_report_leaves_the_old_page(memtick):
    Path("page.html").write_text("old")
    memtick("report", "-o", "page.html", "absent.mtk", status=1)
    memtick("report", "-o", "page.html", "--", "./absent", status=127)
    assert Path("page.html").read_text() == "old"
    assert "cannot write" in memtick("report", "-o", "no/page.html", "--", "true", status=125).stderr


@pytest.fixture(scope="module")
def awkward(tmp_path_factory, shared_store):
    """What the page of programs/sim/awkward.c shows."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("awkward"))
        program = compile_program(PROGRAMS / "sim/awkward.c", Path.cwd() / "awkward", "-O0")
        Memtick(shared_store)("report", "-o", "page.html", "--", program, status=-signal.SIGABRT)
        return visit(Path("page.html"), script=READ)


@pytest.mark.unsanitized
class TestAwkwardRun:
    def test_the_readout_gives_the_count_that_is_drawn(self, awkward):
        assert len(awkward["cells"]) > 100
        assert all(f": {count:,} L1D misses" in text for count, text in awkward["cells"])

    def test_misses_belong_to_the_block_that_lived_then(self, awkward):
        def misses(owner):
            return sum(count for count, text in awkward["cells"] if f"from {owner}" in text)

        assert 0.4 < misses("second_owner") / misses("first_owner") < 0.6

    def test_every_thread_has_a_strip(self, awkward):
        assert len([text for text in awkward["strips"] if text.startswith("thread ")]) >= 80

    def test_the_leaker_is_found_among_many_stacks(self, awkward):
        leaked = [text.split(": ")[1].split() for text in awkward["leaks"] if text.startswith("leaker: ")]
        assert any(unit == "KiB" and float(amount) >= 8 for amount, unit in leaked)

    def test_deep_stacks_are_whole_or_marked(self, awkward):
        assert [stack.count("descend") for stack in awkward["stacks"] if "descend" in stack] == [71]
        assert "… and further callers" in awkward["data"]

    def test_the_headline_names_what_misses_most(self, awkward):
        assert any(text.startswith("sweep makes") for text in awkward["headlines"][:3])

    def test_a_crash_is_said(self, awkward):
        assert any("killed by SIGABRT" in text for text in awkward["warnings"])
