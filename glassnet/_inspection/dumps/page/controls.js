// Panning, zooming, selecting, collapsing and searching.

const MARGIN = 24;
const SMALLEST_READABLE_SCALE = 0.8;
const CLICK_SLACK = 4; // how far the pointer may move before a click becomes a drag

const canvas = byId("canvas");
const view = { x: 0, y: 0, scale: 1 };
let selected = null;
let matches = [];
let matchIndex = -1;

function move(changes) {
  const { x, y, scale } = Object.assign(view, changes);
  byId("scene").setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

/** Show everything, or if that would be smaller than `smallest`, the top of the graph. */
function fit(smallest = 0) {
  const { width, height } = canvas.getBoundingClientRect();
  const fitting = Math.min((width - 2 * MARGIN) / drawing.width, (height - 2 * MARGIN) / drawing.height);
  const scale = Math.min(1, Math.max(fitting, smallest, 0.001));
  const places = [...drawing.boxes.values()];
  const across = places.filter(({ y }) => y * scale < height).map(({ x }) => x).sort((a, b) => a - b);
  const isWide = drawing.width * scale > width && across.length;
  const middle = isWide ? across[across.length >> 1] : drawing.width / 2;
  move({ scale, x: width / 2 - middle * scale, y: MARGIN });
}

function pin(box, x, y) {
  const place = drawing.boxes.get(box);
  move({ x: x - place.x * view.scale, y: y - place.y * view.scale });
}

function highlight() {
  const found = new Set(matches.map(boxOf));
  for (const [box, { element }] of drawing.boxes) {
    element.classList.toggle("selected", box === selected);
    element.classList.toggle("match", found.has(box));
  }
}

function select(box) {
  selected = box;
  byId("panel").replaceChildren(...(box ? details(box, { reveal, toggle }) : overview()));
  highlight();
}

function redraw() {
  try {
    draw();
  } catch (error) {
    byId("panel").replaceChildren(paragraph(`The graph cannot be laid out: ${error.message}`));
    throw error;
  }
  paint(byId("overlay").value);
  highlight();
}

/** Expand or collapse a block, which stays where it is on the screen. */
function toggle(block) {
  const first = block.members.find((node) => node.isDrawn);
  const { x, y } = drawing.boxes.get(boxOf(first));
  if (!collapsed.delete(block)) collapsed.add(block);
  redraw();
  pin(boxOf(first), view.x + x * view.scale, view.y + y * view.scale);
  select(boxOf(first));
}

function reveal(node) {
  if (node.isDrawn) {
    if (node.around.filter((block) => collapsed.delete(block)).length) redraw();
    const { width, height } = canvas.getBoundingClientRect();
    view.scale = Math.max(view.scale, SMALLEST_READABLE_SCALE);
    pin(node, width / 2, height / 2);
  }
  select(node);
}

function setAll(isCollapsed) {
  for (const block of blocks) collapsed[isCollapsed ? "add" : "delete"](block);
  redraw();
  fit(SMALLEST_READABLE_SCALE);
  select(null);
}

function search() {
  const query = byId("search").value.trim().toLowerCase();
  const words = (node) => [
    node.name,
    node.op,
    ...node.origins,
    ...node.sources.filter((source) => !source.isDrawn).map((source) => source.name),
  ];
  const isMatch = (node) => words(node).some((word) => word.toLowerCase().includes(query));
  matches = query ? drawnNodes.filter(isMatch) : [];
  matchIndex = -1;
  byId("found").textContent = query ? `${matches.length} found` : "";
  highlight();
}

byId("search").oninput = search;
byId("search").onkeydown = ({ key }) => {
  if (key !== "Enter" || !matches.length) return;
  matchIndex = (matchIndex + 1) % matches.length;
  byId("found").textContent = `${matchIndex + 1} of ${matches.length}`;
  reveal(matches[matchIndex]);
};
byId("collapse").onclick = () => setAll(true);
byId("expand").onclick = () => setAll(false);
byId("fit").onclick = () => fit();
byId("outlines").onchange = ({ target }) => canvas.classList.toggle("no-outlines", !target.checked);
byId("overlay").onchange = ({ target }) => paint(target.value);

let drag = null;
canvas.onpointerdown = ({ clientX, clientY }) => (drag = { clientX, clientY, ...view });
window.onpointermove = ({ clientX, clientY, buttons }) => {
  if (!drag || !buttons || drag.isOver) return;
  const [dx, dy] = [clientX - drag.clientX, clientY - drag.clientY];
  drag.hasMoved ||= Math.hypot(dx, dy) > CLICK_SLACK;
  if (drag.hasMoved) move({ x: drag.x + dx, y: drag.y + dy });
};
window.onpointerup = () => drag && (drag.isOver = true);
canvas.onclick = ({ target }) => drag?.hasMoved || select(target.closest(".box")?.box ?? null);
canvas.ondblclick = ({ target }) => {
  const box = target.closest(".box")?.box;
  const block = box?.isBlock ? box : box?.around.at(-1);
  if (block) toggle(block);
};
canvas.onwheel = (event) => {
  event.preventDefault();
  const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
  const [dx, dy] = [event.deltaX * pixels, event.deltaY * pixels];
  if (!event.ctrlKey && !event.metaKey) return move({ x: view.x - dx, y: view.y - dy });
  const { left, top } = canvas.getBoundingClientRect();
  const [x, y] = [event.clientX - left, event.clientY - top];
  const scale = Math.min(4, view.scale * Math.exp(-Math.max(-30, Math.min(30, dy)) / 100));
  const ratio = scale / view.scale;
  move({ scale, x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio });
};

byId("overlay").append(
  new Option("by kind", ""),
  ...[...overlays.keys()].map((title) => new Option(title, title)),
  ...Object.entries(COUNTS).map(([key, title]) => new Option(title, key)),
);
byId("overlay").selectedIndex = overlays.size ? 1 : 0;
byId("collapse").disabled = byId("expand").disabled = !blocks.length;
collapseToFit();
redraw();
fit(SMALLEST_READABLE_SCALE);
select(null);
