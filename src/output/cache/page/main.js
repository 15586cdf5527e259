const sections = [
  ["findings", "Findings", findings],
  ["time", "Address and time", heatMap],
  ["caches", "Caches", caches],
  ["objects", "Data", objects],
  ["functions", "Functions", functions],
  ["lines", "Lines", lines],
  ["source", "Source", sources],
  ["threads", "Threads", threads],
  ["locality", "Locality", locality],
  ["heap", "Heap", heap],
];

document.title = `memtick: ${(results.command || "report").slice(0, 80)}`;
document.body.append(
  html("header", {}, html("h1", {}, results.command || "memtick report"),
    note(`${plural(results.instructions, "instruction")}, ${plural(results.reads, "read")} and ${plural(results.writes, "write")}` +
      `${results.partial ? ", in part of the run" : ""}. ${plural(results.threads.length + results.omitted.threads, "thread")} on ` +
      `${plural(results.geometry.cores, "simulated core")}, in ${results.order} order.`)),
  html("nav", {}, html("div", {}, sections.map(([id, title]) => html("a", { href: `#${id}` }, title)))),
  html("main", {}, sections.map(([id, title, content]) => html("section", { id }, html("h2", {}, title), content()))));
