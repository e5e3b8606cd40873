// Finds nodes, weights and blocks by name, by module or by operator.

const MOST_MATCHES_LISTED = 200;

/** The boxes that match `query`, the best first: a name before an operator, a whole one before a part. */
function find(query) {
  const wanted = query.toLowerCase();
  const isWord = (text, at) => !/[a-z0-9]/.test(text[at - 1] ?? "") && !/\d/.test(text[at + wanted.length] ?? "");
  const closeness = (word) => {
    const text = word.toLowerCase();
    const at = text.indexOf(wanted);
    return at < 0 ? Infinity : word === query ? 0 : text === wanted ? 1 : isWord(text, at) ? 3 : 5;
  };
  const rank = (box) => {
    const others = box.isBlock ? [] : [...box.origins, ...box.aliases, box.module, box.op];
    const best = others.reduce((lowest, word) => Math.min(lowest, closeness(word) + 1.5), closeness(box.name));
    return best + (box.isBlock || box.stored ? 0.25 : 0);
  };
  const ranked = wanted ? [...model.nodes, ...blocks].map((box) => [box, rank(box)]) : [];
  return ranked.filter(([, own]) => own < Infinity).sort((a, b) => a[1] - b[1]).map(([box]) => box);
}

function listMatches(matches, current) {
  const row = (box, at) => {
    const kind = element("span", { className: "quiet" }, box.isBlock ? "block" : kindOf(box));
    return element("li", { ariaCurrent: at === current ? "true" : null }, link(box), " ", kind);
  };
  byId("matches").replaceChildren(...matches.slice(0, MOST_MATCHES_LISTED).map(row));
  byId("matches").children[current]?.scrollIntoView({ block: "nearest" });
  const count = current < 0 ? `${matches.length} found` : `${current + 1} of ${matches.length}`;
  byId("found").textContent = byId("search").value.trim() ? count : "";
}
