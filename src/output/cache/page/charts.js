// Line charts: the miss-ratio curve, the working set and the heap.
const CHART = { width: 560, height: 210, left: 62, right: 24, top: 14, bottom: 26 };

// `values` are evenly spaced. A mark is a position among them, and a name.
function lineChart({ title, values, labelX, labelY, marks = [], width = CHART.width }) {
  const highest = most(values) || 1;
  const last = Math.max(values.length - 1, 1);
  const x = (index) => CHART.left + (index / last) * (width - CHART.left - CHART.right);
  const y = (value) => CHART.top + (1 - value / highest) * (CHART.height - CHART.top - CHART.bottom);
  const points = values.map((value, index) => `${x(index)},${y(value)}`).join(" ");
  const step = Math.ceil(values.length / 7);
  return html("div", {}, html("h3", {}, title),
    svg("svg", { viewBox: `0 0 ${width} ${CHART.height}`, role: "img", "aria-label": `${title}, up to ${labelY(highest)}` },
      [0, 0.5, 1].map((share) => [
        svg("line", { class: "rule", x1: x(0), x2: x(last), y1: y(share * highest), y2: y(share * highest) }),
        svg("text", { x: x(0) - 6, y: y(share * highest) + 4, "text-anchor": "end" }, labelY(share * highest))]),
      values.map((_, index) => index % step === 0 &&
        svg("text", { x: x(index), y: CHART.height - 8, "text-anchor": "middle" }, labelX(index))),
      marks.filter(([at]) => at >= 0 && at <= last).map(([at, name]) => [
        svg("line", { class: "mark", x1: x(at), x2: x(at), y1: y(0), y2: y(highest) }),
        svg("text", { x: x(at) + 2, y: CHART.top - 4 }, name)]),
      svg("polygon", { class: "area", points: `${x(0)},${y(0)} ${points} ${x(values.length - 1)},${y(0)}` }),
      svg("polyline", { class: "curve", points }),
      values.map((value, index) => svg("circle", { class: "point", cx: x(index), cy: y(value), r: values.length < 40 ? 3 : 1.5 },
        svg("title", {}, `${labelX(index)}: ${labelY(value)}`)))));
}

function locality() {
  const whole = results.reuse.miss_ratio_curve;
  const curve = whole.filter((point, index) => point.size >= 4096 || index === whole.length - 1);
  if (!curve.length) return note("There were no data accesses.");
  const caches = Object.keys(results.levels).filter((level) => level !== "L1I");
  return [
    html("div", { class: "pair" },
      lineChart({
        title: "Data miss ratio by cache size",
        values: curve.map((point) => point.miss_ratio),
        labelX: (index) => inBytes(curve[index].size),
        labelY: (ratio) => percent(ratio, 1),
        marks: caches.map((level) => [Math.log2(results.geometry[level].size / curve[0].size), level]),
      }),
      lineChart({ title: `Working set, by ${timeUnit}`, values: results.working_set.bytes, labelX: timeAt, labelY: inBytes })),
    note(`The curve is of one fully associative LRU cache for all threads. The run touched ${inBytes(results.reuse.footprint_bytes)}.`,
      results.reuse.estimated && ` Both charts are estimated from one line in ${results.reuse.one_line_in}; --reuse=exact follows them all.`),
  ];
}
