// Lays out the visible boxes and draws them. Users' text only ever enters as text nodes.

const SEPARATOR = " \u00b7 ";
const LONGEST_LABEL = 44;
const GROUP_HUES = [232, 168, 95]; // neighbouring kernels differ
const BOX_HEIGHT = 36;
const LINE_HEIGHT = 13;
const WIDEST_FAN = 12; // a box with more edges on one side is a hub
const HUB_REACH = 4; // how many boxes a hub's edge may pass
const SHORT_REACH = 24; // how many boxes any other edge may pass for free
const MOST_BOXES_PASSED = 1200; // by all longer edges together
const MOST_BOXES_RANKED_WELL = 1500; // beyond this, the network simplex ranker takes seconds

const drawing = { boxes: new Map(), width: 0, height: 0 };
const ruler = document.createElement("canvas").getContext("2d");

function shape(tag, attributes, ...children) {
  const made = document.createElementNS(byId("canvas").namespaceURI, tag);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

function shortened(label) {
  const half = LONGEST_LABEL / 2;
  return label.length > LONGEST_LABEL ? `${label.slice(0, half - 1)}\u2026${label.slice(-half)}` : label;
}

/** A module's path differs from its neighbours' at the end. */
function tail(path) {
  if (path.length <= LONGEST_LABEL) return path;
  return `\u2026${path.slice(1 - LONGEST_LABEL).replace(/^[^.]*\./, "")}`;
}

const kindOf = (node) => (node.role === "operation" ? node.op : node.role);

/** A box's lines. `module` is only given if the name does not tell it. */
function labelsOf(box) {
  const { shape } = box.members.at(-1);
  const kind = shortened(box.isBlock ? `${box.members.length} nodes` : kindOf(box));
  const detail = shape && shape !== "?" ? kind + SEPARATOR + shortened(shape) : kind;
  if (box.isBlock) return { name: `+ ${shortened(box.name)}`, kind, detail, module: "" };
  const [origin = box.name] = box.origins;
  const more = box.origins.length > 1 ? ` +${box.origins.length - 1}` : "";
  const name = shortened(origin === box.name ? box.name : `${box.name} ${origin}${more}`);
  return { name, kind, detail, module: tail(box.caption) };
}

function sizeOf({ name, kind, detail, module }) {
  ruler.font = "600 12px system-ui, sans-serif";
  const nameWidth = ruler.measureText(name).width;
  ruler.font = "11px system-ui, sans-serif";
  const widths = [detail, module, `${kind}${SEPARATOR}not measured`].map((text) => ruler.measureText(text).width);
  return { width: Math.ceil(Math.max(nameWidth, ...widths)) + 20, height: BOX_HEIGHT + (module ? LINE_HEIGHT : 0) };
}

/** A curve that starts and ends at the outer points, and is pulled towards the others. */
function curve(points) {
  const at = ({ x, y }) => `${x.toFixed(1)} ${y.toFixed(1)}`;
  const bends = points.slice(1, -1).map((point, index) => {
    const next = points[index + 2];
    const isLast = index === points.length - 3;
    return `Q${at(point)} ${at(isLast ? next : { x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 })}`;
  });
  return `M${at(points[0])}${bends.join("") || `L${at(points.at(-1))}`}`;
}

/**
 * Split the links into those that are drawn and those that are only named. The layout pays for each
 * layer that an edge crosses, which in an unrolled RNN is quadratic in its length.
 */
function byReach(boxes, links) {
  const order = new Map(boxes.map((box, position) => [box, position]));
  // An input is put just above what reads it, wherever it stands in the order.
  const fanOut = Map.groupBy(links, (link) => link.from);
  const floats = (box) => box.sources?.length === 0 && fanOut.get(box).length === 1;
  const reach = ({ from, to }) => (floats(from) ? 1 : Math.abs(order.get(to) - order.get(from)));
  const fanIn = Map.groupBy(links, (link) => link.to);
  const atHub = ({ from, to }) => Math.max(fanOut.get(from).length, fanIn.get(to).length) > WIDEST_FAN;
  const far = new Set(links.filter((link) => atHub(link) && reach(link) > HUB_REACH));
  // A hub keeps its nearest link on each side, or a chain of them would fall apart.
  for (const fan of [...fanOut.values(), ...fanIn.values()].filter(({ length }) => length > WIDEST_FAN)) {
    far.delete(fan.reduce((a, b) => (reach(b) < reach(a) ? b : a)));
  }
  const long = links.filter((link) => !far.has(link) && reach(link) > SHORT_REACH);
  let passed = 0;
  for (const link of long.sort((a, b) => reach(a) - reach(b))) {
    if ((passed += reach(link)) > MOST_BOXES_PASSED) far.add(link);
  }
  return [links.filter((link) => !far.has(link)), [...far]];
}

/** Notes beside the boxes at both ends of the links that are not drawn. */
function farEnds(boxes, far) {
  const notes = (end, other, word, dy) =>
    [...Map.groupBy(far, (link) => link[end])].map(([box, links]) => {
      const { x, y, height } = boxes.get(box);
      const whom = links.length > 1 ? `${links.length} more` : shortened(links[0][other].name);
      return shape("text", { class: "far", x: x + 8, y: y + dy(height / 2) }, `${word} ${whom}`);
    });
  return [...notes("to", "from", "from", (h) => -h - 3), ...notes("from", "to", "to", (h) => h + 10)];
}

function arrange() {
  const boxes = new Map(
    visibleBoxes().map((box) => {
      const labels = labelsOf(box);
      return [box, { v: box.id, labels, ...sizeOf(labels) }];
    }),
  );
  const links = new Map();
  for (const node of drawnNodes) {
    for (const source of node.sources.filter((each) => each.isDrawn)) {
      const [from, to] = [boxOf(source), boxOf(node)];
      if (from !== to) links.set(`${from.id} ${to.id}`, { v: from.id, w: to.id, from, to });
    }
  }
  const [near, far] = byReach([...boxes.keys()], [...links.values()]);
  const options = { nodesep: 26, ranksep: 26, edgesep: 14 };
  if (boxes.size > MOST_BOXES_RANKED_WELL) options.ranker = "longest-path";
  if (boxes.size) dagre.layout([...boxes.values()], near, options, {});
  return [boxes, near, far];
}

function frame({ x, y, width, height }, rx = 5) {
  return shape("rect", { x: x - width / 2, y: y - height / 2, width, height, rx });
}

function outlines(boxes, links) {
  const kernelOf = (box) => (box.isBlock ? undefined : box.kernels.at(-1));
  const fused = links.filter(({ from, to }) => kernelOf(from) && kernelOf(from) === kernelOf(to));
  const members = new Set(fused.flatMap(({ from, to }) => [from, to]));
  const kernels = new Map([...new Set([...members].map(kernelOf))].map((name, at) => [name, at]));
  return ["rim", "core"].map((layer) => {
    const group = shape("g", { class: `fused ${layer}` });
    const add = (box, part) => {
      part.style.setProperty("--hue", GROUP_HUES[kernels.get(kernelOf(box)) % GROUP_HUES.length]);
      group.append(part);
    };
    for (const box of members) add(box, frame(boxes.get(box)));
    for (const { to, points } of fused) add(to, shape("path", { d: curve(points) }));
    return group;
  });
}

/** A label on the corner of a box that holds a NaN or an infinity. */
function badge({ x, y, width, height }, text) {
  const place = { x: x + width / 2 - 3 * text.length - 8, y: y - height / 2 - 2, width: 6 * text.length + 8, height: 12 };
  return shape("g", { class: "mark" }, frame(place, 6), shape("text", { x: place.x, y: place.y + 3 }, text));
}

function drawBox(box, place) {
  const { x, labels } = place;
  const y = place.y + (labels.module ? LINE_HEIGHT / 2 : 0);
  const isFirst = box.members.includes(firstNonFinite);
  const mark = [isFirst && "first", markOf(box)].filter(Boolean).join(" ");
  const outline = frame(place, box.isBlock || box.role === "operation" ? 5 : BOX_HEIGHT / 2);
  outline.classList.add("frame");
  place.detail = shape("text", { class: "detail", x, y: y + 12 }, labels.detail);
  place.element = shape(
    "g",
    { class: "box", style: `--kind: ${box.color ?? "#f1f5f9"}` },
    shape("title", {}, box.name),
    outline,
    ...(labels.module ? [shape("text", { class: "module", x, y: y - 3 - LINE_HEIGHT }, labels.module)] : []),
    shape("text", { class: "name", x, y: y - 3 }, labels.name),
    place.detail,
    ...(mark ? [badge(place, mark)] : []),
  );
  const isIdle = box.members.every((node) => node.runs === "never");
  const classes = { block: box.isBlock, never: isIdle, marked: mark, first: isFirst };
  place.element.classList.add(...Object.keys(classes).filter((name) => classes[name]));
  return Object.assign(place.element, { box });
}

function draw() {
  const [boxes, links, far] = arrange();
  const layer = shape("g", {});
  for (const link of links) layer.append(shape("path", { class: "edge", d: curve(link.points) }));
  for (const [box, place] of boxes) layer.append(drawBox(box, place));
  byId("scene").replaceChildren(...outlines(boxes, links), layer, ...farEnds(boxes, far));
  const extent = (end) => most([1, ...[...boxes.values()].map(end)]);
  drawing.boxes = boxes;
  drawing.width = extent((place) => place.x + place.width / 2);
  drawing.height = extent((place) => place.y + place.height / 2);
}

/** Fill the boxes by a measure, or without one by their kinds. */
function paint(measure) {
  const values = new Map([...drawing.boxes.keys()].map((box) => [box, measure?.of(box.members)]));
  const largest = most([0, ...[...values.values()].filter(Number.isFinite).map(Math.abs)]);
  // One mask of -3e38 would leave all other tensors white on a linear scale.
  const scaled = (size) => (measure.isStatistic ? Math.log1p(size) : size);
  for (const [box, { element, detail, labels }] of drawing.boxes) {
    const value = values.get(box);
    const heat = largest && Number.isFinite(value) ? scaled(Math.abs(value)) / scaled(largest) : 0;
    element.style.setProperty("--heat", `${100 * heat}%`);
    element.classList.toggle("measured", Boolean(measure));
    element.classList.toggle("unbounded", value !== undefined && !Number.isFinite(value));
    const isVariable = !box.isBlock && box.role !== "operation";
    const text = value !== undefined ? measure.brief(value) : isVariable ? "" : measure?.absent;
    detail.textContent = measure ? [labels.kind, text].filter(Boolean).join(SEPARATOR) : labels.detail;
  }
  const sign = measure?.isStatistic && measure.text === rounded ? "\u00b1" : "";
  byId("legend").textContent = largest ? `strongest: ${sign}${measure.brief(largest)}` : "";
}
