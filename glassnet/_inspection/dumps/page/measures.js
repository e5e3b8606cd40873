// The numbers that boxes are coloured by and that the table lists. Each is a function of a set of
// nodes, so a node, a collapsed block and a total all mean the same by it.

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const least = (numbers) => numbers.reduce((a, b) => Math.min(a, b));
const most = (numbers) => numbers.reduce((a, b) => Math.max(a, b));
/** `fold` of the numbers that exist, or undefined if none does. */
function folded(numbers, fold) {
  const known = numbers.filter((number) => number !== null && number !== undefined).map(Number);
  return known.length ? fold(known) : undefined;
}

const exactly = (count) => count.toLocaleString("en");

function rounded(value) {
  const short = Number(value.toPrecision(4));
  if (Math.abs(value) >= 1e6 || (value && Math.abs(value) < 1e-4)) return short.toExponential();
  return String(Math.abs(value) >= 1e4 ? Math.round(value) : short);
}

function briefly(count) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(count, 1)) / 3));
  return `${Number((count / 1000 ** power).toPrecision(3))}${["", "k", "M", "G", "T"][power]}`;
}

function duration(seconds) {
  const [scale, unit] = seconds < 1e-3 ? [1e6, "\u00b5s"] : seconds < 1 ? [1e3, "ms"] : [1, "s"];
  return `${Number((Number(seconds.toFixed(9)) * scale).toPrecision(3))} ${unit}`;
}

const finiteCount = (tensor) => tensor.shape.reduce((a, b) => a * b, 1) - tensor.nans - tensor.infs;

/** The mean and deviation of the finite elements of all `tensors` together. */
function moments(tensors) {
  const count = sum(tensors.map(finiteCount));
  const average = (term) => sum(tensors.map((tensor) => (finiteCount(tensor) / count) * term(tensor)));
  const mean = average((tensor) => tensor.mean);
  return { mean, std: Math.sqrt(average((tensor) => tensor.std ** 2 + (tensor.mean - mean) ** 2)) };
}

const ofFinite = (statistic) => (tensors) => {
  const some = tensors.filter(finiteCount);
  return some.length ? statistic(some) : NaN;
};
const countOf = (key) => (tensors) => sum(tensors.map((tensor) => tensor[key]));
const STATISTICS = {
  max: [ofFinite((tensors) => most(tensors.map((tensor) => Number(tensor.max)))), rounded],
  min: [ofFinite((tensors) => least(tensors.map((tensor) => Number(tensor.min)))), rounded],
  mean: [ofFinite((tensors) => moments(tensors).mean), rounded],
  std: [ofFinite((tensors) => moments(tensors).std), rounded],
  zeros: [countOf("zeros"), exactly],
  NaNs: [countOf("nans"), exactly],
  infinities: [countOf("infs"), exactly],
};

/**
 * By title: `of(nodes)` is undefined where there is none, and `absent` then stands in its place.
 * `text` spells a value out, and `brief` fits it in a box.
 */
const measures = new Map();

function define(title, of, text, more = {}) {
  if (model.nodes.some((node) => of([node]) !== undefined)) {
    measures.set(title, { title, of, text, brief: text, absent: "not measured", ...more });
  }
}

for (const title of new Set(model.nodes.flatMap((node) => Object.keys(node.scores)))) {
  define(title, (nodes) => folded(nodes.map((node) => node.scores[title]), most), rounded, { ranks: true });
}
for (const [title, key] of [["time", "seconds"], ["backward time", "backward_seconds"]]) {
  const of = (nodes) => folded(nodes.map((node) => node[key]), sum);
  define(title, of, duration, { absent: "no kernel ran", ranks: title === "time" });
}
for (const [prefix, key] of [["", "tensors"], ["gradient ", "gradients"]]) {
  for (const [name, [statistic, text]] of Object.entries(STATISTICS)) {
    const of = (nodes) => {
      const tensors = nodes.flatMap((node) => node[key]);
      return tensors.length ? statistic(tensors) : undefined;
    };
    define(prefix + name, of, text, { isStatistic: true });
  }
}

function defineCost(title, counts) {
  const of = (nodes) => {
    const terms = counts(nodes.filter((node) => nodes.length === 1 || node.runs !== "never"));
    return terms.includes(null) ? undefined : sum(terms);
  };
  if (model.nodes.some((node) => of([node]))) {
    define(title, of, exactly, { brief: briefly, absent: "unknown", isCost: true });
  }
}

defineCost("parameters", (nodes) => {
  const read = new Set(nodes.flatMap((node) => node.sources)); // a shared weight counts once
  return [...read].filter((source) => source.role === "parameter").map((source) => source.size);
});
defineCost("FLOPs", (nodes) => nodes.map((node) => node.flops));
defineCost("bytes", (nodes) => nodes.map((node) => node.bytes));

/** Orders values from the largest to the smallest, with NaN first and those that are absent last. */
function descending(a, b) {
  const rank = (value) => (value === undefined ? 2 : Number.isNaN(value) ? 0 : 1);
  return rank(a) - rank(b) || Number(b > a) - Number(a > b);
}

/** "NaN" or "Inf" if a box has such an element, in its results or in its gradients. */
function markOf(box) {
  const tensors = box.members.flatMap((node) => [...node.tensors, ...node.gradients]);
  if (tensors.some((tensor) => tensor.nans)) return "NaN";
  return tensors.some((tensor) => tensor.infs) ? "Inf" : "";
}
