// The side panel: the whole graph's totals, or all that is known of one box.

const RUNS = {
  once: "once, and again when a parameter changes",
  sometimes: "only if the data asks for it",
  never: "not at these sizes",
};
const COUNTS = { parameters: "parameters", flops: "FLOPs", bytes: "bytes" };

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const paragraph = (text, className = "") => element("p", { className }, text);
const section = (title, parts) => (parts.length ? [element("h2", {}, title), ...parts] : []);

function table(rows) {
  const made = element("table", {});
  for (const [key, value] of rows) {
    made.append(element("tr", {}, element("th", {}, key), element("td", {}, value)));
  }
  return rows.length ? [made] : [];
}

/** Content that is only made when it is first unfolded, as generated code is long. */
function folded(title, content) {
  const made = element("details", {}, element("summary", {}, title));
  made.addEventListener("toggle", () => made.append(...content()), { once: true });
  return made;
}

function overview() {
  const [title, totals, ...notes] = model.heading;
  const changes = (pass) =>
    Object.entries(pass.changes).map(([name, counts]) => [
      name,
      Object.entries(counts).map(([kind, n]) => `${n > 0 ? "+" : ""}${n} ${kind}`).join(", "),
    ]);
  return [
    element("h1", {}, title),
    ...totals.split(", ").map((total) => paragraph(total)),
    ...section("Notes", notes.map((note) => paragraph(note))),
    ...section("Passes", model.passes.map((pass) => folded(pass.summary, () => table(changes(pass))))),
    ...section("Controls", [
      "Drag or scroll to pan. Pinch, or scroll with Ctrl, to zoom.",
      "Click a node for its details. Double-click to expand a block, or to collapse the one around a node.",
      "In the search, Enter goes to the next match.",
    ].map((hint) => paragraph(hint, "quiet"))),
  ];
}

function kernelParts(name) {
  const { algorithm, origins, functions } = model.kernels[name];
  const language = { asm: "Assembly", cuda: "CUDA C++" }[model.stage] ?? "LLVM IR";
  return [
    paragraph(`${name}: ${algorithm}`),
    paragraph(origins.join(", "), "quiet"),
    ...functions.map((key, position) =>
      folded(`${language}${position ? " of a routine that it calls" : ""}`, () => [
        element("pre", {}, model.code[key]),
      ]),
    ),
  ];
}

function nodeParts(node, { reveal }) {
  const inputs = node.inputs.map(([position, output]) => {
    const source = model.nodes[position];
    const link = element("a", { onclick: () => reveal(source) }, source.name);
    const literal = source.role === "constant" ? source.attributes.value : undefined;
    return [link, literal ?? source.outputs[output]?.join(" ") ?? ""];
  });
  return [
    ...section("Attributes", table(Object.entries(node.attributes))),
    ...section("Inputs", table(inputs)),
    ...section("Outputs", table(node.outputs)),
    ...section("Runs", node.runs in RUNS ? [paragraph(RUNS[node.runs])] : []),
    ...section("Kernels", node.kernels.flatMap(kernelParts)),
  ];
}

function details(box, actions) {
  const counts = Object.entries(COUNTS)
    .map(([key, title]) => [title, totalOf(box, key)?.toLocaleString("en") ?? "?"])
    .filter(([, count]) => count !== "0");
  const measured = [...overlays.keys()]
    .map((title) => [title, measure(box, title)])
    .filter(([, value]) => value !== undefined)
    .map(([title, value]) => [title, formatted(value, title)]);
  const button = (verb, block) =>
    element("button", { onclick: () => actions.toggle(block) }, `${verb} ${block.name}`);
  return [
    element("h1", {}, box.name),
    paragraph(box.isBlock ? `${box.members.length} nodes` : box.op),
    paragraph(box.source ?? "", "quiet"),
    ...(box.isBlock ? [button("Expand", box)] : []),
    ...box.around.map((block) => button("Collapse", block)),
    ...section("Cost", table(counts)),
    ...section("Measured", table(measured)),
    ...(box.isBlock ? [] : nodeParts(box, actions)),
  ];
}
