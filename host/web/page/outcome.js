// Says what an action would do, or has done.

/** @import { Action, Edit, Outcome } from "../schema.js" */
import { h } from "./dom.js";
import { problem } from "./naming.js";
import { notice } from "./parts.js";
import { prose, value } from "./text.js";
import { count, number, sentence } from "./words.js";

const VERBS = {
  replay: { command: "Replay #", would: "would go through", one: "went through", many: "went through" },
  dismiss: { command: "Dismiss #", would: "would be dismissed", one: "was dismissed", many: "were dismissed" },
  reopen: { command: "Reopen #", would: "would be reopened", one: "was reopened", many: "were reopened" },
  retry: { command: "Send # now", would: "would become due", one: "was made due", many: "were made due" },
  purge: { command: "Purge #", would: "would be purged", one: "was purged", many: "were purged" },
};

/** "Replay 3 rows". @param {Action} action @param {number} rows */
export const command = ({ kind }, rows) => VERBS[kind].command.replace("#", count(rows, "row"));

/** "2 of 3 rows would go through." @param {Action} action @param {number} rows @param {Outcome} outcome */
export const forecast = ({ kind }, rows, { changed }) => `${share(changed, rows)} ${VERBS[kind].would}.`;

/** "2 of 3 rows went through." @param {Action} action @param {number} rows @param {Outcome} outcome */
export const report = ({ kind }, rows, { changed }) =>
  `${share(changed, rows)} ${VERBS[kind][changed > 1 ? "many" : "one"]}.`;

/** @param {number} part @param {number} rows */
function share(part, rows) {
  if (part === 0) return "No row";
  if (part === rows) return rows > 2 ? `All ${count(rows, "row")}` : count(rows, "row");
  return `${number(part)} of ${count(rows, "row")}`;
}

/** What became of the other rows, and how the records were changed. @param {Outcome} outcome @param {boolean} preview */
export function details(outcome, preview) {
  /** @type {(n: number, would: string, one: string, many?: string) => string} */
  const rows = (n, would, one, many = one) => `${count(n, "row")} ${preview ? `would ${would}` : n === 1 ? one : many}`;

  const failed = outcome.failed_because.map(({ rows: n, code, column, example }) =>
    reason(n, problem(code, column), example),
  );
  const skipped = outcome.skipped_because.map(({ rows: n, reason: text }) => reason(n, sentence(text)));
  const findings = [
    preview && outcome.edits.length > 0 && h("div", {}, h("h3", {}, "A sample of the changes"), edits(outcome.edits)),
    outcome.failed > 0 && group(rows(outcome.failed, "fail again", "failed again"), failed),
    outcome.skipped > 0 && group(rows(outcome.skipped, "be skipped", "was skipped", "were skipped"), skipped),
    outcome.waiting > 0 && group(`${rows(outcome.waiting, "wait", "waits", "wait")} for a retry`, []),
  ];
  const replaced = [
    `In the sink, ${rows(outcome.replaced, "be replaced", "was replaced", "were replaced")}. `,
    `What the sink ${preview ? "holds may be" : "held may have been"} newer than these records.`,
  ];
  return [h("div", { class: "findings" }, findings), outcome.replaced > 0 && notice("warning", replaced)];
}

/** @param {string} title @param {Node[]} reasons */
function group(title, reasons) {
  return h("div", {}, h("h3", {}, title), reasons.length > 0 && h("ul", { class: "reasons" }, reasons));
}

/** @param {number} rows @param {string} text @param {string | null} [example] */
function reason(rows, text, example) {
  return h(
    "li",
    {},
    h("b", {}, `${number(rows)} ×`),
    h("div", {}, prose(text), example && h("small", {}, prose(example))),
  );
}

/** Values before and after. @param {Edit[]} changes */
export function edits(changes) {
  const line = (/** @type {Edit} */ { field, before, after }) =>
    h(
      "li",
      {},
      h("span", { class: "quiet" }, prose(field)),
      h("span", {}, h("del", {}, value(before))),
      h("span", { class: "quiet", role: "img", "aria-label": "becomes" }, "→"),
      h("span", {}, h("ins", {}, value(after))),
    );
  return h("ul", { class: "edits" }, changes.map(line));
}
