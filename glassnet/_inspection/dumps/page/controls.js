// Selecting and collapsing, the buttons and keys, and the page's address.

const PAN_STEP = 80;
const ZOOM_STEP = 1.25;
const ROOM_FOR_THE_TABLE = "(min-width: 900px) and (min-height: 600px)";

let selected = null;
let matches = [];
let matchIndex = -1;

function highlight() {
  const found = new Set(matches.map(drawnFor).filter(Boolean).map(boxOf));
  const shown = selected && drawnFor(selected);
  for (const [box, { element }] of drawing.boxes) {
    element.classList.toggle("selected", box === shown);
    element.classList.toggle("match", found.has(box));
  }
  for (const row of byId("layers").querySelectorAll("tbody tr")) {
    row.classList.toggle("selected", row.box === selected);
  }
}

/** A selection is a step in the browser's history. A frame in a notebook has no address. */
function remember(method) {
  const address = selected ? addressOf(selected) : new URLSearchParams();
  if (byId("overlay").value !== usualColour) address.set("colour", byId("overlay").value);
  if (location.protocol !== "about:" && location.hash.slice(1) !== String(address)) {
    history[method](null, "", `#${address}`);
  }
}

function select(box, method = "pushState") {
  const hadFocus = byId("panel").contains(document.activeElement);
  selected = box;
  byId("panel").replaceChildren(...(box ? details(box, toggle) : overview()));
  byId("panel").scrollTop = 0;
  if (hadFocus) canvas.focus(); // from which Tab leads into the new panel
  highlight();
  byId("layers").querySelector(".selected")?.scrollIntoView({ block: "nearest" });
  remember(method);
}

function redraw() {
  try {
    draw();
  } catch (error) {
    byId("panel").replaceChildren(paragraph(`The graph cannot be laid out: ${error.message}`));
    throw error;
  }
  paint(measures.get(byId("overlay").value));
  highlight();
}

/** Expand or collapse a block. What takes the place of the selection appears where that was. */
function toggle(block) {
  const anchor = drawnFor(selected);
  const spot = spotOf(anchor);
  if (!collapsed.delete(block)) collapsed.add(block);
  redraw();
  const successor = collapsed.has(block) ? block : boxOf(block.members[0]);
  pin(successor, spot);
  select(successor);
}

/** Bring a box to the centre. A block is collapsed for that, and those around it are expanded. */
function reveal(box, method) {
  const shown = drawnFor(box);
  if (shown) {
    const before = collapsed.size;
    const opened = shown.around.filter((block) => collapsed.delete(block)).length;
    if (shown.isBlock) collapsed.add(shown);
    if (opened || collapsed.size !== before) redraw();
    view.scale = Math.max(view.scale, SMALLEST_READABLE_SCALE);
    pin(shown, centre());
  }
  select(box, method);
}

function setAll(isCollapsed) {
  for (const block of blocks) collapsed[isCollapsed ? "add" : "delete"](block);
  redraw();
  fit(SMALLEST_READABLE_SCALE);
  select(null);
}

function toggleAtSelection() {
  const block = selected?.isBlock ? selected : selected && drawnFor(selected)?.around.at(-1);
  if (block) toggle(block);
}

/** Select the nearest box among the selection's `sources` or `readers`. */
function follow(edges) {
  const from = selected && drawnFor(selected);
  if (!from) return reveal(visibleBoxes()[0]);
  const others = from.members.flatMap((node) => node[edges]).filter((node) => node.isDrawn).map(boxOf);
  const [here, place] = [drawing.boxes.get(from), (box) => drawing.boxes.get(box)];
  const distance = (box) => Math.hypot(place(box).x - here.x, place(box).y - here.y);
  const [nearest] = others.filter((box) => box !== from).sort((a, b) => distance(a) - distance(b));
  if (nearest) reveal(nearest);
}

function showTable(isShown) {
  byId("layers").hidden = !isShown;
  byId("tabulate").ariaExpanded = isShown;
  if (isShown) tabulate();
  highlight();
}

function goToAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const colour = address.get("colour");
  byId("overlay").value = colour === "" || measures.has(colour) ? colour : usualColour;
  paint(measures.get(byId("overlay").value));
  const box = boxAt(address);
  if (box) reveal(box, "replaceState");
  else select(null, "replaceState");
}

byId("search").oninput = ({ target }) => {
  matches = find(target.value.trim());
  listMatches(matches, (matchIndex = -1));
  highlight();
};
byId("search").onkeydown = (event) => {
  const step = { Enter: event.shiftKey ? -1 : 1, ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Escape") canvas.focus();
  if (!step || !matches.length) return;
  event.preventDefault();
  matchIndex = (Math.max(matchIndex, -step) + step + matches.length) % matches.length;
  listMatches(matches, matchIndex);
  reveal(matches[matchIndex]);
};
byId("overview").onclick = () => select(null);
byId("tabulate").onclick = () => showTable(byId("layers").hidden);
byId("collapse").onclick = () => setAll(true);
byId("expand").onclick = () => setAll(false);
byId("fit").onclick = () => fit();
byId("outlines").onchange = ({ target }) => canvas.classList.toggle("no-outlines", !target.checked);
byId("overlay").onchange = ({ target }) => {
  paint(measures.get(target.value));
  remember("replaceState");
};
byId("layers").onchange = byId("layers").onclick = highlight; // the rows are new

canvas.onclick = ({ target }) => wasDragged() || select(target.closest(".box")?.box ?? null);
canvas.ondblclick = toggleAtSelection;
document.onclick = (event) => {
  const box = event.target.closest("a")?.box;
  if (!box || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (byId("matches").contains(event.target)) canvas.focus();
  reveal(box);
};

const KEYS = {
  ArrowLeft: () => pan(PAN_STEP, 0),
  ArrowRight: () => pan(-PAN_STEP, 0),
  ArrowUp: ({ shiftKey }) => (shiftKey ? follow("sources") : pan(0, PAN_STEP)),
  ArrowDown: ({ shiftKey }) => (shiftKey ? follow("readers") : pan(0, -PAN_STEP)),
  "+": () => zoom(ZOOM_STEP),
  "=": () => zoom(ZOOM_STEP),
  "-": () => zoom(1 / ZOOM_STEP),
  0: () => fit(),
  Enter: toggleAtSelection,
  Escape: () => select(null),
  "/": () => byId("search").select(),
};
document.onkeydown = (event) => {
  const { key, target } = event;
  const isTyping = target.matches("#search, select");
  const isTargets = /^(Arrow|Enter)/.test(key) && target !== canvas && target !== document.body;
  if (!(key in KEYS) || isTyping || isTargets || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[key](event);
};
window.onpopstate = goToAddress;

const leading = [...measures.values()].find((measure) => !measure.isCost);
const usualColour = leading?.title ?? "";
byId("overlay").append(new Option("by kind", ""), ...[...measures.keys()].map((title) => new Option(title, title)));
byId("collapse").disabled = byId("expand").disabled = !blocks.length;
byId("warnings").append(...model.notes.map((note) => paragraph(note)));
listing.column = leading?.ranks ? leading.title : null;
showTable(Boolean(leading?.ranks) && matchMedia(ROOM_FOR_THE_TABLE).matches);
collapseToFit();
redraw();
fit(SMALLEST_READABLE_SCALE);
goToAddress();
