// The table of layers, or of modules, which sorts by any column.

const MOST_ROWS = 1000;

const listing = { rows: "layers", column: null, isReversed: false };

function columns() {
  const text = (title, of) => ({ title, of, text: String, isText: true });
  const isOwn = (node) => node.origins.join() === node.name;
  const named = [
    text("kind", (box) => (box.isBlock ? `${box.members.length} nodes` : kindOf(box))),
    text("nodes", (box) => (box.isBlock || isOwn(box) ? "" : shortened(box.origins.join(", ")))),
    text("module", (box) => tail(box.caption ?? "")),
  ];
  const measured = [...measures.values()].flatMap((measure) => {
    const column = { title: measure.title, of: (box) => measure.of(box.members), text: measure.text };
    const share = (seconds) => `${((100 * seconds) / model.seconds).toFixed(1)}%`;
    return measure.title === "time" ? [column, { ...column, title: "share", text: share }] : [column];
  });
  return [text("name", (box) => box.name), ...named.filter((each) => rowBoxes().some(each.of)), ...measured];
}

const rowBoxes = () => (listing.rows === "modules" ? blocks : drawnNodes.filter((node) => node.runs !== "never"));

function sortedBy(column) {
  const keyed = rowBoxes().map((box) => [box, column.of(box)]);
  const order = column.isText ? new Intl.Collator("en", { numeric: true }).compare : descending;
  const isAbsent = ([, key]) => Number(key === undefined);
  keyed.sort((a, b) => isAbsent(a) - isAbsent(b) || order(a[1], b[1]) * (listing.isReversed ? -1 : 1));
  return keyed.map(([box]) => box);
}

function headingCell(column) {
  const isSorted = column.title === listing.column;
  const onclick = () => {
    Object.assign(listing, { column: column.title, isReversed: isSorted && !listing.isReversed });
    tabulate();
    byId("layers").querySelector("[aria-sort] button").focus();
  };
  const cell = element("th", { className: column.isText ? "" : "number" }, element("button", { onclick }, column.title));
  if (isSorted) cell.ariaSort = Boolean(column.isText) === listing.isReversed ? "descending" : "ascending";
  return cell;
}

function rowChooser() {
  const onchange = ({ target }) => {
    listing.rows = target.value;
    tabulate();
    byId("rows").focus();
  };
  const options = ["layers", "modules"].map((rows) => new Option(rows, rows, false, rows === listing.rows));
  return element("select", { id: "rows", ariaLabel: "Rows", onchange, disabled: !blocks.length }, ...options);
}

function tabulate() {
  const all = columns();
  const [, ...others] = all;
  const sorting = all.find((column) => column.title === listing.column);
  const boxes = sorting ? sortedBy(sorting) : rowBoxes();
  const row = (first, valueOf, properties = {}) => {
    const cell = (column, value = valueOf(column)) =>
      element("td", { className: column.isText ? "" : "number" }, value === undefined ? "" : column.text(value));
    return element("tr", properties, element("th", {}, first), ...others.map((column) => cell(column)));
  };
  const boxRow = (box) => row(link(box, shortened(box.name)), (column) => column.of(box), { box, className: markOf(box) && "bad" });
  const timed = (seconds) => (column) => (["time", "share"].includes(column.title) ? seconds : undefined);
  const whole = { members: drawnNodes };
  const total = (column) => timed(model.seconds)(column) ?? (column.isText ? undefined : column.of(whole));
  const elsewhere = model.seconds - (measures.get("time")?.of(whole.members) ?? 0);
  const rest = boxes.length - MOST_ROWS;
  const heading = element("tr", {}, ...all.map(headingCell));
  heading.firstChild.prepend(rowChooser(), " ");
  byId("layers").replaceChildren(
    element(
      "table",
      {},
      element("thead", {}, heading),
      element(
        "tbody",
        {},
        ...boxes.slice(0, MOST_ROWS).map(boxRow),
        ...(rest > 0 ? [row(`and ${exactly(rest)} more`, () => undefined)] : []),
        ...(elsewhere > 1e-9 ? [row("copies, fills and scatters", timed(elsewhere), { className: "quiet" })] : []),
      ),
      element("tfoot", {}, row("all together", total)),
    ),
  );
}
