// Who did what to which rows, as a table.

/** @import { Action, HistoryEntry, Fix, Selection } from "../schema.js" */
import { h } from "./dom.js";
import { report } from "./outcome.js";
import { ago } from "./parts.js";
import { address } from "./route.js";
import { table } from "./table.js";
import { prose, value } from "./text.js";
import { count, list, moment, number } from "./words.js";

const VERBS = { replay: "Replayed", dismiss: "Dismissed", reopen: "Reopened", retry: "Asked to send", purge: "Purged" };

/** @param {HistoryEntry[]} deeds */
export function deedTable(deeds) {
  return table(
    deeds,
    [
      { name: "When", style: "tight", cell: ({ time }) => [ago(time), h("small", {}, moment(time))] },
      { name: "Who", style: "slim", cell: ({ by }) => prose(by, 80) },
      { name: "What", style: "wide", cell: what },
      { name: "Outcome", style: "outcome", cell: result },
    ],
    (deed) => ({ key: deed.id }),
  );
}

/** @param {HistoryEntry} deed */
function what({ action, selection, rows }) {
  const notes = particulars(action).map((note) => h("small", {}, note));
  return [`${VERBS[action.kind]} `, chosen(selection, count(rows, "row")), ...notes];
}

/** A link to the rows. @param {Selection} selection @param {string} rows */
function chosen(selection, rows) {
  const { first, last, cause, table: name } = selection;
  if (first && first === last) return h("a", { href: address(`rows/${first}`) }, rows);
  if (cause) return h("a", { href: address(`causes/${cause}`) }, `${rows} of one cause`);
  // The action has changed their status, so that would no longer find them.
  const href = address("rows", { ...selection, status: undefined });
  return h("a", { href }, prose(name ? `${rows} of ${name}` : rows));
}

/** @param {Action} action */
function particulars(action) {
  if (action.kind === "dismiss") return [["Reason: ", prose(action.reason)]];
  if (action.kind !== "replay") return [];
  if (action.record !== undefined) return [["Corrected the whole record"]];
  return (action.fixes ?? []).map(fixed);
}

/** @param {Fix} fix */
function fixed(fix) {
  const column = prose(fix.column);
  switch (fix.op) {
    case "set":
      return ["Set ", column, " to ", value(fix.value)];
    case "replace":
      return ["Replaced ", value(fix.pattern), " with ", fix.with ? value(fix.with) : "nothing", " in ", column];
    case "trim":
      return ["Trimmed ", column];
    case "set_null":
      return ["Made ", column, " null"];
    case "lowercase":
      return ["Made ", column, " lower case"];
    case "uppercase":
      return ["Made ", column, " upper case"];
  }
}

/** @param {HistoryEntry} deed */
function result({ action, rows, pending, outcome }) {
  if (pending > 0) return `No worker has seen to ${count(pending, "row")} yet.`;
  if (!outcome) return "It has not ended, or was cut short.";
  const rest = [
    outcome.failed > 0 ? `${number(outcome.failed)} failed again` : [],
    outcome.skipped > 0 ? `${count(outcome.skipped, "was", "were")} skipped` : [],
    outcome.waiting > 0 ? `${count(outcome.waiting, "was", "were")} left waiting` : [],
  ].flat();
  return [report(action, rows, outcome), rest.length > 0 && h("small", {}, `${list(rest)}.`)];
}
