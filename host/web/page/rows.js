// A list of rows, a page at a time, with the filters that the address holds.

/** @import { RowLine, Rows, Selection } from "../schema.js" */
import { connect } from "./api.js";
import { fill, h } from "./dom.js";
import { turns } from "./live.js";
import { ago, badge, card, choices, empty, failure, loading, missingWriters } from "./parts.js";
import { patch } from "./patch.js";
import { address, here, refined, selectionOf } from "./route.js";
import { table } from "./table.js";
import { prose, value } from "./text.js";
import { count } from "./words.js";

const PAGE = "50";
const STATUSES = {
  All: "",
  Open: "open",
  Waiting: "waiting",
  Resolved: "resolved",
  Repaired: "repaired",
  Dismissed: "dismissed",
};

/** @param {AbortSignal} signal @param {Selection} [scope] What holds whatever the address says. */
export function rowList(signal, scope = {}) {
  const filters = h("div");
  const body = h("div", { tabindex: -1 });
  const said = h("span", { role: "status", class: "unshown" });
  const element = card("Rows", [said, filters], body);
  const nextTurn = turns(signal);

  let { last } = here().query;

  async function load() {
    const turn = nextTurn();
    const selection = { ...selectionOf(here().query), ...scope };
    const focused = body.contains(document.activeElement);
    patch(filters, choices("Status", "status", STATUSES));
    // The old rows stay until the new ones come, or the page would shrink and lose its place. Not in a search,
    // which takes long enough for them to pass as its result.
    if (selection.search) fill(body, loading("Searching the records. In a large table this takes some seconds."));
    else if (!body.hasChildNodes()) fill(body, loading("Loading the rows…"));
    body.ariaBusy = "true";
    try {
      const page = await connect(turn).rows(selection, PAGE);
      fill(body, draw(page, selection));
      said.textContent = `${count(page.rows.length, "row is", "rows are")} listed.`;
    } catch (error) {
      if (turn.aborted) return;
      fill(body, failure(error), h("footer", {}, h("button", { type: "button", onclick: load }, "Try again")));
    }
    body.ariaBusy = null;
    if (focused && document.activeElement === document.body) body.focus({ preventScroll: true });
    if (selection.last !== last) element.scrollIntoView();
    last = selection.last;
  }

  return { element, load };
}

/** @param {Rows} page @param {Selection} selection */
function draw({ rows, next, missing }, selection) {
  const filtered = Object.keys(selection).length > 0;
  const nothing = filtered
    ? empty("No row matches.", selection.search ? "Try less text, or fewer filters." : "Try fewer filters.")
    : empty("There are no error rows.", "When a record fails, its row appears here.");
  const pages = [
    selection.last && h("a", { href: refined({}) }, "Newest rows"),
    next && h("a", { href: refined({ last: next }) }, "Older rows"),
  ];
  return [
    missingWriters(missing),
    rows.length > 0 ? rowTable(rows, !selection.cause) : nothing,
    pages.some(Boolean) && h("footer", {}, pages),
  ];
}

/** @param {RowLine[]} rows @param {boolean} mixed Whether they can be of several causes. */
function rowTable(rows, mixed) {
  /** @param {RowLine} row */
  const place = (row) => [
    h("a", { href: address(`rows/${row.id}`) }, prose(row.where || row.id, 80)),
    mixed && h("small", {}, prose(`${row.table} · ${row.code}`)),
  ];
  /** @param {RowLine} row */
  const record = (row) => [row.record && value(row.record, 200), h("small", {}, prose(row.message, 200))];
  return table(
    rows,
    [
      { name: "Status", style: "tight", cell: (row) => badge(row.status) },
      { name: "Where", style: "lead", cell: place },
      { name: "Record", style: "wide", cell: record },
      { name: "Failed", style: "tight quiet", cell: (row) => ago(row.time) },
    ],
    (row) => ({ key: row.id }),
  );
}
