// Which part of the drawing is seen: panning and zooming, by pointer and wheel.

const MARGIN = 24;
const SMALLEST_READABLE_SCALE = 0.8;
const SCALES = [0.001, 4];
const CLICK_SLACK = 4; // how far the pointer may move before a click becomes a drag

const canvas = byId("canvas");
const view = { x: 0, y: 0, scale: 1 };

function move(changes) {
  const { x, y, scale } = Object.assign(view, changes);
  byId("scene").setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

const pan = (dx, dy) => move({ x: view.x + dx, y: view.y + dy });

function centre() {
  const { width, height } = canvas.getBoundingClientRect();
  return { x: width / 2, y: height / 2 };
}

function zoom(factor, { x, y } = centre()) {
  const scale = Math.min(Math.max(view.scale * factor, SCALES[0]), SCALES[1]);
  const ratio = scale / view.scale;
  move({ scale, x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio });
}

/** Where a visible box is on the canvas, or the centre if that is off the screen. */
function spotOf(box) {
  const place = drawing.boxes.get(box);
  const [spot, middle] = [{ x: view.x + place.x * view.scale, y: view.y + place.y * view.scale }, centre()];
  return Math.abs(spot.x - middle.x) < middle.x && Math.abs(spot.y - middle.y) < middle.y ? spot : middle;
}

function pin(box, { x, y }) {
  const place = drawing.boxes.get(box);
  move({ x: x - place.x * view.scale, y: y - place.y * view.scale });
}

/** Show everything, or if that would be smaller than `smallest`, the network's input. */
function fit(smallest = SCALES[0]) {
  const { width, height } = canvas.getBoundingClientRect();
  const fitting = Math.min((width - 2 * MARGIN) / drawing.width, (height - 2 * MARGIN) / drawing.height);
  const scale = Math.min(1, Math.max(fitting, smallest));
  move({ scale, x: (width - drawing.width * scale) / 2, y: MARGIN });
  if (scale <= fitting || !drawnNodes.length) return;
  const inputs = drawnNodes.filter((node) => node.role === "input" && !node.inside.length);
  const places = (inputs.length ? inputs : drawnNodes).map((node) => drawing.boxes.get(boxOf(node)));
  const start = places.reduce((a, b) => (b.y < a.y ? b : a));
  if (drawing.width * scale > width) move({ x: width / 2 - start.x * scale });
  if (start.y * scale > height / 2) move({ y: height / 4 - start.y * scale });
}

function onCanvas({ clientX, clientY }) {
  const { left, top } = canvas.getBoundingClientRect();
  return { x: clientX - left, y: clientY - top };
}

// One pointer drags. Two pinch as well: the drawing follows their middle and their distance.
const pointers = new Map();
let travelled = 0;
const wasDragged = () => travelled > CLICK_SLACK;

function grip() {
  const [a, b = a] = pointers.values();
  return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, span: Math.hypot(a.x - b.x, a.y - b.y) };
}

canvas.onpointerdown = (event) => {
  if (event.button !== 0) return;
  if (!pointers.size) travelled = 0;
  pointers.set(event.pointerId, onCanvas(event));
};
window.onpointermove = (event) => {
  if (!event.buttons) pointers.delete(event.pointerId); // it was released outside the page
  if (!pointers.has(event.pointerId)) return;
  const before = grip();
  pointers.set(event.pointerId, onCanvas(event));
  const after = grip();
  travelled += Math.hypot(after.x - before.x, after.y - before.y);
  pan(after.x - before.x, after.y - before.y);
  if (before.span && after.span) zoom(after.span / before.span, after);
};
window.onpointerup = window.onpointercancel = ({ pointerId }) => pointers.delete(pointerId);
canvas.onwheel = (event) => {
  event.preventDefault();
  const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
  const [dx, dy] = [event.deltaX * pixels, event.deltaY * pixels];
  if (event.ctrlKey || event.metaKey) zoom(Math.exp(-Math.max(-30, Math.min(30, dy)) / 100), onCanvas(event));
  else pan(-dx, -dy);
};
