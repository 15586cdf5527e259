// Address against time, over a lane for each thread. Both canvases share the visible stretch of time.
const HEAT = { labels: 250, height: 400, axis: 22, lane: 20, text: 13 };
const heatRows = results.heat.rows;
const view = { measure: "misses", time: [0, windowCount], rows: [0, heatRows.length] };

const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

function beginDrawing(canvas, height) {
  const width = canvas.clientWidth;
  canvas.style.height = `${height}px`;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const left = Math.min(HEAT.labels, width / 3);
  const x = (time) => clamp(left + ((time - view.time[0]) / (view.time[1] - view.time[0])) * (width - left), left, width);
  return { pen, left, width, x };
}

function drawLabel({ pen, left }, text, y) {
  while (text.length > 2 && pen.measureText(text).width > left - 12) text = `${text.slice(0, -2)}…`;
  pen.globalAlpha = 1;
  pen.fillStyle = themeColour("ink");
  pen.textAlign = "right";
  pen.fillText(text, left - 8, y);
}

function drawCells({ pen, x }, counts, top, bottom, opacity) {
  for (let time = Math.floor(view.time[0]); time < view.time[1]; time++) {
    if (!counts[time]) continue;
    pen.globalAlpha = opacity(counts[time]);
    pen.fillRect(Math.round(x(time)), top, Math.round(x(time + 1)) - Math.round(x(time)), bottom - top);
  }
  pen.globalAlpha = 1;
}

function drawTimeAxis({ pen, x }, y) {
  pen.fillStyle = themeColour("faint");
  for (let tick = 0; tick <= 4; tick++) {
    const time = view.time[0] + (tick / 4) * (view.time[1] - view.time[0]);
    pen.textAlign = tick === 0 ? "left" : tick === 4 ? "right" : "center";
    pen.fillText(timeAt(time) + (tick === 4 && timeUnit !== "seconds" ? ` ${timeUnit}` : ""), x(time), y);
  }
}

const rowTop = (row) => Math.round(clamp((row - view.rows[0]) / (view.rows[1] - view.rows[0]), 0, 1) * HEAT.height);

// The objects that missed in these rows between two times, the worst first. A block owns its addresses only while it lives.
function ownersOf(rows, from, to) {
  const misses = new Map();
  let isMixed = false;
  for (const row of rows)
    row.owners.forEach(([start, object, hasOthers], index) => {
      const end = row.owners[index + 1]?.[0] ?? windowCount;
      const count = sum(row.misses.slice(Math.max(start, from), Math.min(end, to)));
      if (count) misses.set(object, count + (misses.get(object) ?? 0));
      isMixed ||= count > 0 && hasOthers;
    });
  const total = sum([...misses.values()]);
  const names = [...misses].sort((one, other) => other[1] - one[1])
    .filter(([, count], rank) => !rank || 10 * count >= total).map(([object]) => results.heat.objects[object]);
  return { names, isMixed: isMixed || names.length < misses.size };
}

// Visible rows, added together where several fall on one pixel.
function heatBands() {
  const bands = [];
  for (let index = Math.floor(view.rows[0]); index < view.rows[1]; index++) {
    const counts = heatRows[index][view.measure];
    const band = bands.at(-1);
    if (band && band.bottom - band.top < 2) {
      band.counts = band.counts.map((count, time) => count + counts[time]);
      band.bottom = rowTop(index + 1);
      band.rows.push(heatRows[index]);
    } else {
      bands.push({ counts, rows: [heatRows[index]], top: rowTop(index), bottom: rowTop(index + 1) });
    }
  }
  return bands;
}

// A label for each run of rows with the same objects, the busiest first, wherever there is room.
function drawObjects(drawing) {
  const runs = [];
  const [from, to] = [Math.floor(view.time[0]), Math.ceil(view.time[1])];
  for (let index = Math.floor(view.rows[0]); index < view.rows[1]; index++) {
    const object = ownersOf([heatRows[index]], from, to).names.join(", ");
    const counts = heatRows[index][view.measure].slice(from, to);
    if (runs.at(-1)?.object !== object) runs.push({ object, top: rowTop(index), weight: 0 });
    runs.at(-1).bottom = rowTop(index + 1);
    runs.at(-1).weight += sum(counts);
  }
  const taken = [];
  for (const run of runs.sort((one, other) => other.weight - one.weight)) {
    const middle = clamp((run.top + run.bottom) / 2, HEAT.text / 2, HEAT.height - HEAT.text / 2);
    if (!run.object || taken.some((other) => Math.abs(other - middle) < HEAT.text)) continue;
    taken.push(middle);
    drawLabel(drawing, run.object, middle);
    drawing.pen.fillStyle = themeColour("faint");
    drawing.pen.fillRect(drawing.left - 4, run.top, 2, Math.max(run.bottom - run.top - 1, 1));
  }
}

function drawHeat(canvas) {
  const drawing = beginDrawing(canvas, HEAT.height + HEAT.axis);
  const bands = heatBands();
  const scale = Math.log1p(most(bands.map((band) => most(band.counts))));
  drawing.pen.fillStyle = themeColour("wash");
  drawing.pen.fillRect(drawing.left, 0, drawing.width, HEAT.height);
  drawing.pen.fillStyle = themeColour(view.measure === "misses" ? "red" : "blue");
  for (const band of bands)
    drawCells(drawing, band.counts, band.top, band.bottom, (count) => 0.12 + (0.88 * Math.log1p(count)) / scale);
  drawObjects(drawing);
  drawTimeAxis(drawing, HEAT.height + HEAT.axis / 2);
}

function drawLanes(canvas) {
  const drawing = beginDrawing(canvas, results.lanes.length * HEAT.lane);
  const layers = [["instructions", "blue", 1, 11], ["misses", "amber", 11, 15], ["coherence_misses", "red", 15, 19]];
  for (const [key, colour, top, bottom] of layers) {
    const highest = most(results.lanes.map((lane) => most(lane[key])));
    drawing.pen.fillStyle = themeColour(colour);
    results.lanes.forEach((lane, index) => drawCells(drawing, lane[key], index * HEAT.lane + top,
      index * HEAT.lane + bottom, (count) => 0.15 + 0.85 * Math.sqrt(count / highest)));
  }
  results.lanes.forEach((lane, index) => drawLabel(drawing, threadName(lane.tid), (index + 0.5) * HEAT.lane));
}

// Scales a range about a point in it, from 0 to 1, and moves it by a share of its length.
function adjusted([start, end], limit, factor, about, shift) {
  const length = clamp((end - start) * factor, Math.min(4, limit), limit);
  const first = clamp(start + (end - start - length) * about + shift * length, 0, limit - length);
  return [first, Math.min(first + length, limit)];
}

function describeCell(across, down) {
  const time = Math.floor(view.time[0] + clamp(across, 0, 0.9999) * (view.time[1] - view.time[0]));
  const { rows } = heatBands().find((band) => band.bottom > clamp(down, 0, 0.9999) * HEAT.height);
  const [misses, accesses] = ["misses", "accesses"].map((measure) => sum(rows.map((row) => row[measure][time])));
  const { names, isMixed } = ownersOf(rows, time, time + 1);
  const owner = names.length ? `${names.join(", ")}${isMixed ? " and others" : ""}: ` : "";
  return `${owner}${inBytes(rows.length * results.heat.row_bytes)} ${rows.length > 1 ? "from" : "at"} ${rows[0].address}, ` +
    `at time ${timeAt(time)}: ${grouped(misses)} L1D misses in about ${brief(Math.max(accesses, misses))} accesses`;
}

function heatMap() {
  if (!heatRows.length) return note("There were no data accesses.");
  const readout = html("p", { class: "readout", "aria-live": "polite" });
  const lanes = html("canvas", { id: "lanes", role: "img", "aria-label": "Each thread's activity over time" });
  const canvas = html("canvas", { id: "heat-map", tabindex: 0, role: "application",
    "aria-label": "Heat map of address against time. Plus and minus zoom, the arrow keys move, and 0 resets." });
  const draw = () => { drawHeat(canvas); drawLanes(lanes); };

  function change(factor, [across, down] = [0.5, 0.5], [right, lower] = [0, 0]) {
    view.time = adjusted(view.time, windowCount, factor, across, right);
    view.rows = adjusted(view.rows, heatRows.length, factor, down, lower);
    readout.textContent = describeCell(across, down);
    draw();
  }

  const left = () => Math.min(HEAT.labels, canvas.clientWidth / 3);
  const pointer = (event) => [(event.offsetX - left()) / (canvas.clientWidth - left()), event.offsetY / HEAT.height];
  const keys = { "+": [0.5], "=": [0.5], "-": [2], 0: [Infinity] };
  for (const [name, shift] of Object.entries({ Left: [-0.1, 0], Right: [0.1, 0], Up: [0, -0.1], Down: [0, 0.1] }))
    keys[`Arrow${name}`] = [1, undefined, shift];
  fill(canvas, {
    keydown(event) {
      if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      change(...keys[event.key]);
    },
    wheel(event) {
      if (document.activeElement !== canvas && !event.ctrlKey) return;
      event.preventDefault();
      change(event.deltaY < 0 ? 0.8 : 1.25, pointer(event));
    },
    dblclick: (event) => change(0.5, pointer(event)),
    pointermove(event) {
      if (event.buttons)
        change(1, pointer(event), [-event.movementX / (canvas.clientWidth - left()), -event.movementY / HEAT.height]);
      else readout.textContent = describeCell(...pointer(event));
    },
  }, []);
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  queueMicrotask(draw);
  return [
    html("div", { class: "controls" },
      html("select", { "aria-label": "Measure", change: (event) => { view.measure = event.target.value; draw(); } },
        html("option", { value: "misses" }, "L1D misses"),
        html("option", { value: "accesses" }, `Accesses (sampled, 1 in ${results.heat.one_access_in})`)),
      [["Zoom in", 0.5], ["Zoom out", 2], ["Reset", Infinity]].map(([name, factor]) =>
        html("button", { click: () => change(factor) }, name)),
      html("span", { class: "note" }, "Click the map, then scroll or press + and − to zoom; drag or use the arrow keys to move.")),
    canvas, lanes, readout,
    note(`Addresses rise downwards in rows of ${inBytes(results.heat.row_bytes)}, without the untouched ones; the shade is logarithmic. `,
      "In a thread's lane, blue is instructions, amber L1D misses, and red coherence misses."),
  ];
}
