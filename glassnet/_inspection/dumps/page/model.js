// The graph, and which of its blocks are collapsed. A box is a node or a collapsed block.

const MOST_BOXES_AT_FIRST = 200;

const byId = (id) => document.getElementById(id);
const model = JSON.parse(byId("data").textContent);
const overlays = new Map(
  Object.entries(model.overlays).map(([title, pairs]) => [
    title,
    new Map(pairs.map(([name, value]) => [name, Number(value)])),
  ]),
);
const blocks = model.blocks.map((name, index) => ({ id: `b${index}`, name, members: [] }));
const heads = new Set(model.outputs.map(([position]) => position));
model.nodes.forEach((node, position) => {
  node.id = `n${position}`;
  node.members = [node];
  node.around = node.blocks.map((index) => blocks[index]);
  node.isDrawn = !node.stored || heads.has(position);
  node.sources = node.inputs.map(([source]) => model.nodes[source]);
  node.around.forEach((block, depth) => {
    Object.assign(block, { isBlock: true, around: node.around.slice(0, depth) });
    block.members.push(node);
  });
});
const drawnNodes = model.nodes.filter((node) => node.isDrawn);
const collapsed = new Set();

const boxOf = (node) => node.around.find((block) => collapsed.has(block)) ?? node;
const visibleBoxes = () => [...new Set(drawnNodes.map(boxOf))];

/** Collapse what is not part of a run, and then the innermost blocks until few boxes are left. */
function collapseToFit() {
  const isAside = (node) => node.runs !== "always";
  blocks.filter((block) => block.members.every(isAside)).forEach((block) => collapsed.add(block));
  // One box for most of the graph would show nothing.
  const parts = blocks.filter((block) => block.members.length < drawnNodes.length / 2);
  const deepest = parts.reduce((depth, block) => Math.max(depth, block.around.length), 0);
  for (let depth = deepest; depth >= 0 && visibleBoxes().length > MOST_BOXES_AT_FIRST; depth--) {
    parts.filter((block) => block.around.length === depth).forEach((block) => collapsed.add(block));
  }
}

/** The sum of a count over a box's members, or null if one is unknown. */
function totalOf(box, key) {
  const members = box.members.filter((node) => !box.isBlock || node.runs !== "never");
  return members.some((node) => node[key] === null)
    ? null
    : members.reduce((sum, node) => sum + node[key], 0);
}

/** A box's value in an overlay: times add up, and of a statistic the most extreme one counts. */
function measure(box, title) {
  if (!overlays.has(title)) return totalOf(box, title) || undefined;
  const numbers = overlays.get(title);
  const running = box.members.filter((node) => node.runs !== "never");
  const names = new Set(running.flatMap((node) => node.origins));
  const values = [...names].filter((name) => numbers.has(name)).map((name) => numbers.get(name));
  if (!values.length) return undefined;
  if (title === "time") return values.reduce((sum, value) => sum + value);
  return values.reduce((a, b) => (Number.isNaN(a) || Math.abs(a) >= Math.abs(b) ? a : b));
}

function formatted(value, title) {
  if (title === "time") {
    const [scale, unit] = value < 1e-3 ? [1e6, "\u00b5s"] : [1e3, "ms"];
    return `${Number((value * scale).toPrecision(3))} ${unit}`;
  }
  if (!Number.isFinite(value)) return String(value);
  if (overlays.has(title)) return String(Number(value.toPrecision(4)));
  const power = Math.min(4, Math.floor(Math.log10(Math.max(value, 1)) / 3));
  return `${Number((value / 1000 ** power).toPrecision(3))}${["", "k", "M", "G", "T"][power]}`;
}
