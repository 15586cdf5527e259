// The heap over time, and a flame graph of the call stacks that allocate.
const FLAME_ROW = 19;
const FLAME_WEIGHTS = { bytes: "Bytes allocated", allocations: "Allocations", peak_bytes: "Bytes at the peak", leaked_bytes: "Bytes leaked" };

function flameTree(weight) {
  const root = { name: "all", value: results.heap[weight], children: new Map() };
  for (const stack of results.heap.stacks) {
    let node = root;
    for (const frame of stack.frames) {
      if (!node.children.has(frame))
        node.children.set(frame, { name: results.heap.functions[frame], value: 0, children: new Map(), parent: node });
      node = node.children.get(frame);
      node.value += stack[weight];
    }
  }
  return root;
}

function drawFlame(graph, chosen, weight) {
  const boxes = [];
  let deepest = 0;
  function addBox(node, depth, start, share) {
    const label = `${node.name}: ${weight === "allocations" ? grouped(node.value) : inBytes(node.value)}`;
    const box = html("button", { title: label, "aria-label": label, click: () => drawFlame(graph, node, weight).focus() }, label);
    const hue = 14 + (sum([...node.name].map((letter) => letter.codePointAt(0))) % 36);
    Object.assign(box.style, { top: `${depth * FLAME_ROW}px`, left: `${100 * start}%`, width: `${100 * share}%`,
      background: `hsl(${hue} 85% 72%)` });
    deepest = Math.max(deepest, depth);
    boxes.push(box);
    return box;
  }
  function addChildren(node, depth, start) {
    for (const child of [...node.children.values()].sort((one, other) => other.value - one.value)) {
      const share = child.value / chosen.value;
      if (!(share >= 0.006)) break;
      addBox(child, depth, start, share);
      addChildren(child, depth + 1, start);
      start += share;
    }
  }
  const ancestors = [];
  for (let node = chosen; node; node = node.parent) ancestors.unshift(node);
  const chosenBox = ancestors.map((node, depth) => addBox(node, depth, 0, 1)).at(-1);
  addChildren(chosen, ancestors.length, 0);
  graph.replaceChildren(...boxes);
  graph.style.height = `${(deepest + 1) * FLAME_ROW}px`;
  return chosenBox;
}

function heap() {
  const totals = results.heap;
  if (!totals.allocations) return note("No allocations were seen.");
  const graph = html("div", { class: "flame" });
  const show = (weight) => drawFlame(graph, flameTree(weight), weight);
  show("bytes");
  return [
    html("p", {}, `${plural(totals.allocations, "allocation")} of ${inBytes(totals.bytes)} in all; ` +
      `${inBytes(totals.peak_bytes)} at the peak, and ${inBytes(totals.leaked_bytes)} not freed.`),
    lineChart({ title: `Live bytes, by ${timeUnit}`, values: totals.live_bytes, labelX: timeAt, labelY: inBytes, width: 2 * CHART.width }),
    html("div", { class: "controls" },
      html("select", { "aria-label": "Width of the flame graph", change: (event) => show(event.target.value) },
        Object.entries(FLAME_WEIGHTS).map(([value, name]) => html("option", { value }, name))),
      html("span", { class: "note" }, "Callers are above. Choose a box to widen it.")),
    graph,
    totals.stacks_omitted > 0 && note(`${plural(totals.stacks_omitted, "smaller call stack")} ${totals.stacks_omitted === 1 ? "is" : "are"} gathered ` +
      'under "[callers not listed]", by the function that allocates.'),
  ];
}
