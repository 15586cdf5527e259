// What to change: contended data, with a picture of each, and the data that misses most.
const NOTABLE_MISSES = 100;
const OPEN_FINDINGS = 3;

function byteStrip(thread, cells, grain, misses) {
  const isMinor = 100 * (thread.reads + thread.writes) < misses;
  const covers = (key, byte) => thread[key].some(([first, last]) => byte >= first && byte <= last);
  const cell = (byte) => {
    if (covers("bytes_written", byte)) return html("span", { class: "written", title: `byte ${byte}: written` }, "w");
    return covers("bytes_read", byte) ? html("span", { class: "read", title: `byte ${byte}: read` }, "r") : html("span");
  };
  return html("div", { class: isMinor ? "strip minor" : "strip" }, Array.from({ length: cells }, (_, index) => cell(index * grain)));
}

const threadName = (tid) => (tid ? `thread ${tid}` : "other threads");

function bytePicture(finding) {
  const cells = Math.min(results.geometry.line_size, 64);
  const grain = results.geometry.line_size / cells;
  const threads = [...finding.threads].sort((one, other) => one.tid - other.tid);
  const scale = Array.from({ length: cells / 8 }, (_, index) => html("span", {}, index * 8 * grain));
  return html("div", { class: "bytes", role: "img", "aria-label": "The line's bytes, by thread; the table below lists them" },
    html("span", { class: "note" }, "byte"), html("div", { class: "strip scale" }, scale),
    threads.map((thread) => [html("span", {}, threadName(thread.tid)), byteStrip(thread, cells, grain, finding.coherence_misses)]));
}

function usesTable(finding) {
  const ranges = (list) => list.map(([first, last]) => `${first}–${last}`).join(", ");
  return sortableTable(finding.uses, [
    textColumn("Data", (use) => use.part),
    textColumn("Code", (use) => withPlace(use.function, use)),
    textColumn("Thread", (use) => String(use.tid || "others")),
    textColumn("Bytes read", (use) => ranges(use.bytes_read)),
    textColumn("Bytes written", (use) => ranges(use.bytes_written)),
    countColumn("Reads", (use) => use.reads),
    countColumn("Writes", (use) => use.writes),
    countColumn("Misses", (use) => use.coherence_misses),
  ]);
}

function sharingFinding(finding, isOpen) {
  const verdict = finding.library ? `Contention in ${finding.library},` : `${finding.kind === "false" ? "False" : "True"} sharing`;
  const title = `${verdict} on ${withPlace(finding.object, finding.declared)}: ${grouped(finding.coherence_misses)} misses`;
  const where = finding.lines > 1 ? `its ${plural(finding.lines, "line")}` : `line ${finding.line}`;
  const details = html("details", { class: `finding ${finding.kind}` },
    html("summary", {}, html("strong", {}, title)),
    html("p", {}, finding.remedy, " ", html("span", { class: "note" },
      `Padded, ${where} would have ${grouped(finding.misses_if_padded)} coherence misses.`)),
    bytePicture(finding), usesTable(finding),
    finding.uses_omitted > 0 && note(`${plural(finding.uses_omitted, "smaller use")} not listed.`));
  details.open = isOpen;
  return details;
}

function plainFinding(row, name, verb) {
  const share = percent(row.misses.L1D, results.levels.L1D.misses);
  return html("p", { class: "finding plain" }, html("strong", {}, name),
    ` ${verb} ${share} of L1D misses and ${percent(row.misses.LL, results.levels.LL.misses)} of last-level misses.`);
}

// The tables are in order of cost, so their first row need not miss most at any one level.
function worstRows(rows) {
  const worstAt = (level) => rows.reduce((worst, row) => (row.misses[level] > worst.misses[level] ? row : worst));
  if (!rows.length) return [];
  const [first, last] = [worstAt("L1D"), worstAt("LL")];
  const matters = 4 * last.misses.LL >= results.levels.LL.misses && 10 * last.misses.LL >= first.misses.L1D;
  return last !== first && matters ? [first, last] : [first];
}

function findings() {
  const notable = results.sharing.filter((finding) => finding.coherence_misses >= NOTABLE_MISSES);
  const minor = results.sharing.slice(notable.length);
  const sharing = [
    notable.map((finding, index) => sharingFinding(finding, index < OPEN_FINDINGS)),
    results.what_if_padded.map((padding) => html("p", { class: "finding plain" },
      `With ${padding.object} padded, ${grouped(padding.misses_after)} of its ` +
      `${grouped(padding.misses_before)} coherence misses would remain.`)),
  ];
  const others = [
    worstRows(results.objects).map((row) => plainFinding(row, withPlace(row.object, row), "takes")),
    worstRows(results.functions).map((row) => plainFinding(row, row.function, "makes")),
  ];
  return [
    [...results.crashes, ...results.warnings].map((warning) => html("p", { class: "warning" }, warning)),
    ...(results.sharing_leads ? [...sharing, ...others] : [...others, ...sharing]),
    !notable.length && note(`No object has ${NOTABLE_MISSES} coherence misses.`),
    minor.length > 0 && html("details", {},
      html("summary", { class: "note" }, `${plural(minor.length, "object")} with little contention`),
      minor.map((finding) => sharingFinding(finding, false))),
    results.omitted.sharing > 0 && note(`${plural(results.omitted.sharing, "less contended object")} not shown.`),
  ];
}
