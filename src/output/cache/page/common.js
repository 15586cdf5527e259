// Names, paths and source reach the page only as text nodes and attribute values, never as markup.
const results = JSON.parse(document.getElementById("results").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child !== null && child !== false));
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (...children) => html("p", { class: "note" }, children);

const grouped = (count) => count.toLocaleString("en-US");
const rounded = (number) => String(Number(number.toPrecision(3)));
const brief = (count) => count.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const percent = (part, whole) => `${whole ? rounded((100 * part) / whole) : 0}%`;
const plural = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const most = (numbers) => numbers.reduce((highest, number) => Math.max(highest, number), 0);
const clamp = (number, low, high) => Math.min(Math.max(number, low), high);
const sharingOf = (row) => row.true_sharing + row.false_sharing;
const placeOf = (frame) => (frame && frame.file ? `${frame.file.split("/").pop()}:${frame.line}` : "");
const withPlace = (name, frame) => (placeOf(frame) ? `${name} (${placeOf(frame)})` : name);

function inBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const unit = clamp(Math.floor(Math.log2(bytes || 1) / 10), 0, units.length - 1);
  return `${rounded(bytes / 1024 ** unit)} ${units[unit]}`;
}

const windowCount = results.working_set.bytes.length;
const timeUnit = results.working_set.unit;

function timeAt(window) {
  const time = window * results.working_set.window;
  if (timeUnit !== "seconds") return brief(Math.round(time));
  return time < 1 ? `${rounded(time * 1000)} ms` : `${rounded(time)} s`;
}
