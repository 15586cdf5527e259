// Sortable tables, and the annotated source.
const textColumn = (title, value, show = value) => ({ title, value, show, isText: true });
const countColumn = (title, value, show = (row) => grouped(value(row))) => ({ title, value, show });

function sortableTable(rows, columns) {
  const kind = (column) => (column.isText ? { class: "text" } : {});
  const lines = rows.map((row) => ({
    row, node: html("tr", {}, columns.map((column) => html("td", kind(column), column.show(row)))),
  }));
  const body = html("tbody", {}, lines.map((line) => line.node));
  const headers = columns.map((column, index) => html("th", { scope: "col", ...kind(column) },
    html("button", { click: () => sortBy(column, headers[index]) }, column.title)));

  function sortBy(column, header) {
    const before = header.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : column.isText;
    const compare = (one, other) => (column.isText ? one.localeCompare(other) : one - other);
    headers.forEach((each) => each.removeAttribute("aria-sort"));
    header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    lines.sort((one, other) => compare(column.value(one.row), column.value(other.row)) * (ascending ? 1 : -1));
    body.append(...lines.map((line) => line.node));
  }

  return html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, headers)), body));
}

const causeColumns = () => [
  countColumn("Cold", (row) => row.cold),
  countColumn(results.geometry.conflicts ? "Capacity" : "Capacity or conflict", (row) => row.capacity),
  ...(results.geometry.conflicts ? [countColumn("Conflict", (row) => row.conflict)] : []),
  countColumn("True sharing", (row) => row.true_sharing),
  countColumn("False sharing", (row) => row.false_sharing),
];

function levelsTable(machine) {
  const levels = Object.entries({ ...machine.levels, ...machine.tlbs }).map(([name, counts]) => ({ name, ...counts }));
  const shapeOf = ({ name }) => {
    const shape = machine.geometry[name];
    return `${shape.size ? inBytes(shape.size) : `${shape.entries} entries`}, ${shape.assoc}-way ` +
      `${shape.replace_policy}${shape.inclusive ? ", inclusive" : ""}`;
  };
  const blankIfAbsent = (column) => countColumn(column.title, (row) => column.value(row) ?? 0,
    (row) => (column.value(row) === undefined ? "" : column.show(row)));
  return sortableTable(levels, [
    textColumn("Level", (row) => `${row.name}: ${shapeOf(row)}`),
    countColumn("Accesses", (row) => row.accesses),
    countColumn("Misses", (row) => row.misses),
    countColumn("Rate", (row) => row.misses / (row.accesses || 1), (row) => percent(row.misses, row.accesses)),
    ...causeColumns().map(blankIfAbsent),
  ]);
}

const caches = () => [
  levelsTable(results),
  results.other_geometries.map((other) => [html("p", {}, html("strong", {}, `With ${other.changes}`)), levelsTable(other)]),
];

const workColumns = [
  countColumn("Instructions", (row) => row.instructions),
  countColumn("Accesses", (row) => row.reads + row.writes),
];

function missTable(key, columns) {
  if (!results[key].length) return note("Nothing to list. Source lines need debug information.");
  const levels = Object.keys(results.levels).filter((level) => key !== "objects" || level !== "L1I");
  return [
    sortableTable(results[key], [
      ...columns,
      ...levels.map((level) => countColumn(`${level} misses`, (row) => row.misses[level])),
      countColumn("Data TLB", (row) => row.misses.TLB_L1D),
      countColumn("Sharing", sharingOf),
    ]),
    results.omitted[key] > 0 && note(`${grouped(results.omitted[key])} more, with fewer misses, are not listed.`),
  ];
}

function objectCell(row) {
  const parts = [
    ...row.fields.filter((field) => field.name !== row.object).map((field) => `${field.name}: ${grouped(field.misses)} L1D misses`),
    ...row.stack.map((frame) => `from ${withPlace(frame.function, frame)}`),
    ...(row.stack_is_cut ? ["… and further callers"] : []),
  ];
  const name = withPlace(row.object, row);
  return parts.length ? html("details", {}, html("summary", {}, name), parts.map((part) => html("div", {}, part))) : name;
}

const objects = () => missTable("objects", [
  textColumn("Object", (row) => row.object, objectCell),
  countColumn("Size", (row) => row.size, (row) => (row.kind === "global" || row.kind === "heap" ? inBytes(row.size) : "")),
]);
const functions = () => missTable("functions", [textColumn("Function", (row) => row.function), ...workColumns]);
const lines = () => missTable("lines", [textColumn("Line", (row) => `${placeOf(row)} in ${row.function}`), ...workColumns]);
const threads = () => missTable("threads", [textColumn("Thread", (row) => `${row.tid} of process ${row.pid}`), ...workColumns]);

function annotatedFile(source, isOpen) {
  const counts = new Map(results.lines.filter((row) => row.file === source.file).map((row) => [row.line, row]));
  const worst = most(results.lines.map((row) => row.misses.L1D)) || 1;
  const rows = source.lines.map(([number, text], index) => {
    const row = counts.get(number);
    const cells = row ? [row.reads + row.writes, row.misses.L1D, row.misses.LL, sharingOf(row)] : [0, 0, 0, 0];
    const node = html("tr", index && source.lines[index - 1][0] !== number - 1 ? { class: "gap" } : {},
      cells.map((count) => html("td", {}, count ? grouped(count) : "")),
      html("td", { class: "note" }, number), html("td", {}, text));
    if (row) node.style.background = `rgba(235, 90, 50, ${0.35 * Math.sqrt(row.misses.L1D / worst)})`;
    return node;
  });
  const titles = ["Accesses", "L1D misses", "LL misses", "Sharing", "Line", ""];
  const details = html("details", {}, html("summary", {}, source.file),
    html("div", { class: "scroll", tabindex: 0 }, html("table", { class: "source" },
      html("tr", {}, titles.map((title) => html("th", { scope: "col" }, title))), rows)));
  details.open = isOpen;
  return details;
}

const sources = () => (results.sources.length ? results.sources.map((source, index) => annotatedFile(source, !index))
  : note("No source files were found. Build with -g, and make the report where the source is."));
