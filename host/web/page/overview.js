// The overview: which tables are in trouble, and from which causes.

/** @import { CauseOverTime, Overview, Span, TableRows } from "../schema.js" */
/** @import { View, Visit } from "./route.js" */
import { bars } from "./chart.js";
import { h } from "./dom.js";
import { keepFresh } from "./live.js";
import { problem, shapeLegend, stateBadge } from "./naming.js";
import { ago, card, choices, empty, heading, missingWriters } from "./parts.js";
import { patch } from "./patch.js";
import { address, here, refined } from "./route.js";
import { table } from "./table.js";
import { prose, value } from "./text.js";
import { count, duration, list, moment, number } from "./words.js";

const PERIODS = { "All time": "", Week: "7d", Day: "24h", Hour: "1h" };
const MOST_CAUSES = "1000";

/** @param {Visit} visit @returns {Promise<View>} */
export async function overviewView({ signal }) {
  const content = h("div", { class: "stack" });
  const requery = await keepFresh(signal, async (api) => {
    const { query } = here();
    const overview = await api.overview({ table: query.table, since: query.since }, query.limit);
    patch(content, draw(overview));
  });
  return { title: "Overview", content, requery };
}

/** @param {Overview} overview */
function draw(overview) {
  const live = h("span", { class: "live", title: "This view refreshes itself every few seconds." }, "Live");
  if (overview.tables.length === 0) {
    const nothing = empty("There are no error rows.", "When a record fails, its cause appears here within seconds.");
    return [heading("Overview", null, live), missingWriters(overview.missing), h("div", { class: "card" }, nothing)];
  }
  const worstFirst = overview.tables.toSorted((a, b) => b.open + b.waiting - a.open - a.waiting);
  const tiles = worstFirst.map((rows) => tile(rows, overview.causes));
  return [
    heading("Overview", summary(overview), live),
    missingWriters(overview.missing),
    h("nav", { class: "tiles", "aria-label": "Tables" }, tiles),
    causes(overview),
  ];
}

/** @param {Overview} overview */
function summary({ tables }) {
  const open = tables.reduce((sum, rows) => sum + rows.open, 0);
  const waiting = tables.reduce((sum, rows) => sum + rows.waiting, 0);
  const troubled = tables.filter((rows) => rows.open + rows.waiting > 0).length;
  if (troubled === 0) return "All is settled. No row is open or waiting.";
  const counts = [
    open > 0 ? `${count(open, "row is", "rows are")} open` : [],
    waiting > 0 ? `${count(waiting, "row is", "rows are")} waiting for a retry` : [],
  ];
  return `${list(counts.flat())}, in ${count(troubled, "table")}.`;
}

/** A table's state, as a link that shows its causes alone, or all again. */
function tile(/** @type {TableRows} */ { table: name, rows, open, waiting }, /** @type {CauseOverTime[]} */ shown) {
  const chosen = here().query.table === name;
  const news = ["returned", "new"].map((state) => {
    const n = shown.filter((cause) => cause.table === name && cause.state === state).length;
    return n > 0 && h("span", { class: `badge is-${state}` }, count(n, `${state} cause`));
  });
  const settled = open + waiting === 0;
  const link = { href: refined({ table: chosen ? "" : name }), "aria-current": String(chosen), "data-key": name };
  return h(
    "a",
    { ...link, class: settled ? "tile settled" : "tile" },
    h("span", { class: "name" }, prose(name)),
    h("span", { class: "news" }, settled ? h("span", { class: "badge is-settled" }, "Settled") : news),
    h(
      "span",
      { class: "counts" },
      [h("b", {}, number(open)), " open"],
      waiting > 0 && [" ", h("b", {}, number(waiting)), " waiting"],
      h("span", {}, ` of ${count(rows, "row")}`),
    ),
  );
}

/** @param {Overview} overview */
function causes({ causes: shown, span, more_causes: more }) {
  const { query } = here();
  const filters = [
    query.table && h("a", { href: refined({ table: "" }) }, "Show all tables"),
    choices("Period", "since", PERIODS),
  ];
  const title = query.table ? `Causes in ${query.table}` : "Causes";
  if (span && shown.length > 0) return card(title, filters, causeTable(shown, span), footer(span, more));
  return card(title, filters, empty("No cause has rows here.", "Choose a longer period, or another table."));
}

/** @param {CauseOverTime[]} shown @param {Span} span */
function causeTable(shown, span) {
  const amount = (/** @type {number} */ n) => h("span", { class: n > 0 ? null : "zero" }, number(n));
  return table(
    shown,
    [
      { name: "State", style: "tight", cell: stateBadge },
      { name: "Cause", style: "lead", cell: causeName },
      { name: "Example", style: "wide", cell: example },
      { name: "Over time", style: "trend", cell: (cause) => bars(cause, span) },
      { name: "Open", style: "count strong", cell: (cause) => amount(cause.open) },
      shown.some((cause) => cause.waiting > 0) && {
        name: "Waiting",
        style: "count",
        cell: (cause) => amount(cause.waiting),
      },
      { name: "Rows", style: "count quiet", cell: (cause) => number(cause.rows) },
      { name: "Last seen", style: "tight quiet", cell: (cause) => ago(cause.last) },
    ],
    (cause) => ({ key: cause.fingerprint, style: cause.state }),
  );
}

/** @param {CauseOverTime} cause */
function causeName({ fingerprint, table: name, code, column, constraint }) {
  return [
    h("a", { href: address(`causes/${fingerprint}`) }, prose(problem(code, column))),
    h("small", {}, prose(`${name} · ${constraint ?? code}`)),
  ];
}

/** @param {CauseOverTime} cause */
function example({ example: text, column, shape }) {
  // Without a column the example is a message, whose shape would only say it again.
  if (!column) return prose(text, 100);
  return [value(text, 60), shape && h("small", {}, "Shape ", value(shape, 40))];
}

/** @param {Span} span @param {number} more */
function footer(span, more) {
  const canGrow = more > 0 && here().query.limit !== MOST_CAUSES;
  return h(
    "footer",
    {},
    more > 0 && h("span", {}, `${count(more, "smaller cause is", "smaller causes are")} not shown.`),
    canGrow && h("a", { href: refined({ limit: MOST_CAUSES }) }, "Show more causes"),
    h("span", {}, "A cause is a group of rows that one fix would mend. ", shapeLegend()),
    h("span", {}, `Each bar is ${duration(span.step_ms)}, from ${moment(span.start)}.`),
  );
}
