// The side panel: an overview of the whole graph, or all that is known of one box.

const RUNS = {
  once: "once, and again when a parameter changes",
  sometimes: "only if the data asks for it",
  never: "not at these sizes",
};
const CONTROLS = [
  ["Arrows", "pan, as do drag and wheel"],
  ["+ \u2212", "zoom, as do pinch and Ctrl+wheel"],
  ["0", "show everything"],
  ["Shift+\u2191 \u2193", "go to an input, or to a reader"],
  ["Enter", "expand a block, or collapse the one around a node, as a double click does"],
  ["/", "search; Enter goes to the next match"],
  ["Esc", "come back here"],
];
const LEADERS = 5;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const paragraph = (text, className = "") => element("p", { className }, text);
const section = (title, parts) => (parts.length ? [element("h2", {}, title), ...parts] : []);
const number = (text) => element("span", { className: "number" }, text);

/** A long name as pieces, so that lines break between its words. */
const breakable = (name) => name.split(/(?<=[/._])/).flatMap((word) => [word, element("wbr", {})]);

const quietly = (name) => element("p", { className: "quiet" }, ...breakable(name));

/** A link that selects `box`. One listener, in controls.js, follows them all. */
const link = (box, text = box.name) => element("a", { href: `#${addressOf(box)}`, box }, ...breakable(text));

function table(rows) {
  const row = ([key, value]) => element("tr", {}, element("th", {}, key), element("td", {}, value));
  return rows.length ? [element("table", {}, ...rows.map(row))] : [];
}

/** Content that is only made when it is first unfolded, as generated code is long. */
function foldable(title, content) {
  const made = element("details", {}, element("summary", {}, title));
  made.addEventListener("toggle", () => made.append(...content()), { once: true });
  return made;
}

function nonFiniteParts() {
  if (!measures.has("NaNs")) return [];
  const count = model.nodes.filter(markOf).length;
  const story = model.first_non_finite?.story ?? (count ? "Only allowed infinities." : "None.");
  const target = firstNonFinite ? link(firstNonFinite, story) : story;
  return section("NaNs and infinities", [
    element("p", { id: "first" }, target),
    ...(count ? [paragraph(`${exactly(count)} marked in the graph`, "quiet")] : []),
  ]);
}

function leaderParts({ title, of, text }) {
  const rows = drawnNodes.map((node) => [node, of([node])]).filter(([, value]) => value !== undefined);
  const leaders = rows.sort((a, b) => descending(a[1], b[1])).slice(0, LEADERS);
  const label = (node) => (model.stage === "operators" ? node.name : labelsOf(node).name);
  const heading = (node) => element("div", {}, link(node, label(node)), " ", ...breakable(node.caption));
  const cells = leaders.map(([node, value]) => [heading(node), number(text(value))]);
  return section(title === "time" ? "Slowest" : `Largest ${title}`, table(cells));
}

function overview() {
  const signed = ([kind, count]) => `${count > 0 ? "+" : ""}${count} ${kind}`;
  const changes = (pass) =>
    Object.entries(pass.changes).map(([name, counts]) => [name, Object.entries(counts).map(signed).join(", ")]);
  const passes = model.passes.map((pass, at) => foldable(model.pass_summaries[at], () => table(changes(pass))));
  return [
    element("h1", {}, model.title),
    ...nonFiniteParts(),
    ...[...measures.values()].filter((measure) => measure.ranks).flatMap(leaderParts),
    ...section("Totals", model.totals.map((total) => paragraph(total))),
    ...section("Passes", passes),
    ...section("Keys", table(CONTROLS)),
  ];
}

function kernelParts(name) {
  const { algorithm, origins, functions, seconds } = model.kernels[name];
  const language = { asm: "Assembly", cuda: "CUDA C++" }[model.stage] ?? "LLVM IR";
  return [
    paragraph(`${name}: ${algorithm}${seconds === null ? "" : `, ${duration(seconds)}`}`),
    paragraph(origins.join(", "), "quiet"),
    ...functions.map((key, position) =>
      foldable(`${language}${position ? " of a routine that it calls" : ""}`, () => [
        element("pre", {}, model.code[key]),
      ]),
    ),
  ];
}

/** One line of statistics. Counts of nothing are left out, as is the range of no finite element. */
function summary(tensor) {
  const facts = Object.entries(STATISTICS)
    .map(([name, [statistic, text]]) => [name, statistic([tensor]), text])
    .filter(([, value, text]) => (text === exactly ? value : !Number.isNaN(value)))
    .flatMap(([name, value, text]) => [number(`${name} ${text(value)}`), " "]);
  return element("p", { className: `statistics${isNonFinite(tensor) ? " bad" : ""}` }, ...facts);
}

function tensorParts(name, type, tensor) {
  return [element("p", { className: "tensor" }, name, " ", number(type)), ...(tensor ? [summary(tensor)] : [])];
}

function nodeParts(node) {
  const typeOf = (tensor) => `${tensor.shape.join("x") || "scalar"} ${tensor.dtype}`;
  const measured = (tensor) => tensorParts(tensor.name, typeOf(tensor), tensor);
  const inputs = node.inputs.flatMap(([position, output]) => {
    const source = model.nodes[position];
    const literal = source.role === "constant" ? source.attributes.value : undefined;
    // A kernel's statistics are those of all the nodes in it, and not only of its result.
    const tensor = model.stage === "operators" || source.role !== "operation" ? source.tensors[output] : null;
    return tensorParts(link(source), literal ?? source.outputs[output]?.join(" ") ?? "", tensor);
  });
  const outputs = node.tensors.length
    ? node.tensors.flatMap(measured)
    : node.outputs.flatMap((type) => tensorParts("", type.join(" ")));
  return [
    ...section("Inputs", inputs),
    ...section("Outputs", outputs),
    ...section("Gradients of its inputs", node.gradients.flatMap(measured)),
    ...section("Read by", node.readers.map((reader) => element("p", {}, link(reader)))),
    ...section("Attributes", table(Object.entries(node.attributes))),
    ...section("Runs", node.runs in RUNS ? [paragraph(RUNS[node.runs])] : []),
    ...section("Kernels", node.kernels.flatMap(kernelParts)),
  ];
}

/** `toggle(block)` expands or collapses one. */
function details(box, toggle) {
  const rows = (isWanted) =>
    [...measures.values()]
      .filter(isWanted)
      .map((measure) => [measure, measure.of(box.members)])
      .filter(([measure, value]) => value !== undefined && (value || !measure.isCost))
      .map(([measure, value]) => [measure.title, number(measure.text(value))]);
  const button = (block) =>
    element("button", { onclick: () => toggle(block) }, `${collapsed.has(block) ? "Expand" : "Collapse"} ${block.name}`);
  return [
    element("h1", {}, ...breakable(box.name)),
    paragraph(box.isBlock ? `${box.members.length} nodes` : box.op),
    ...[box.module, box.plan, box.source].filter(Boolean).map(quietly),
    ...(box === firstNonFinite ? [paragraph(model.first_non_finite.story, "bad")] : []),
    ...section("Measured", table(rows((measure) => !measure.isCost && (box.isBlock || !measure.isStatistic)))),
    ...section("Cost", table(rows((measure) => measure.isCost))),
    ...(box.isBlock ? [] : nodeParts(box)),
    ...section("Blocks", [...box.around, ...(box.isBlock ? [box] : [])].reverse().map(button)),
  ];
}
