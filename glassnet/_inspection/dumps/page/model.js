// The graph, and which of its blocks are collapsed. A box is a node or a collapsed block.

const MOST_BOXES_AT_FIRST = 200;

const byId = (id) => document.getElementById(id);
const model = JSON.parse(byId("data").textContent);
const blocks = model.blocks.map((name, index) => ({ id: `b${index}`, name, members: [] }));
const heads = new Set(model.outputs.map(([position]) => position));
const isNonFinite = (tensor) => tensor.nans + tensor.infs > 0;
model.nodes.forEach((node, position) => {
  node.id = `n${position}`;
  node.members = [node];
  node.around = node.blocks.map((index) => blocks[index]);
  node.isDrawn = !node.stored || heads.has(position) || node.tensors.some(isNonFinite);
  node.sources = node.inputs.map(([source]) => model.nodes[source]);
  node.readers = [];
  node.around.forEach((block, depth) => {
    Object.assign(block, { isBlock: true, around: node.around.slice(0, depth) });
    block.members.push(node);
  });
});
for (const node of model.nodes) new Set(node.sources).forEach((source) => source.readers.push(node));
const drawnNodes = model.nodes.filter((node) => node.isDrawn);
const firstNonFinite = model.nodes[model.first_non_finite?.position];
const collapsed = new Set();

const boxOf = (box) => box.around.find((block) => collapsed.has(block)) ?? box;
const visibleBoxes = () => [...new Set(drawnNodes.map(boxOf))];
/** A weight is not drawn, and stands with the first node that reads it. */
const drawnFor = (box) => (box.isBlock || box.isDrawn ? box : box.readers.map(drawnFor).find(Boolean));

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

// A box's part of the page's address is its name, and which of the boxes with that name it is.
const namesakes = {
  node: Map.groupBy(model.nodes, (node) => node.name),
  block: Map.groupBy(blocks, (block) => block.name),
};

function addressOf(box) {
  const kind = box.isBlock ? "block" : "node";
  const nth = namesakes[kind].get(box.name).indexOf(box) + 1;
  return new URLSearchParams({ [kind]: box.name, ...(nth > 1 && { nth }) });
}

function boxAt(address) {
  const kind = address.has("block") ? "block" : "node";
  return namesakes[kind].get(address.get(kind))?.[(address.get("nth") ?? 1) - 1];
}
