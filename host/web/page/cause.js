// One cause: how it has gone, what its rows have in common, and what can be done about them.

/** @import { CauseDetail, Count } from "../schema.js" */
/** @import { ActionBar } from "./actions.js" */
/** @import { Target } from "./plan.js" */
/** @import { View, Visit } from "./route.js" */
import { actionBar, NO_REPLAY, statusActions } from "./actions.js";
import { isAbsent } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { fixEditor } from "./fixes.js";
import { keepFresh } from "./live.js";
import { problem, shapeLegend, stateBadge } from "./naming.js";
import { ago, card, empty, facts, heading, missingWriters } from "./parts.js";
import { patch } from "./patch.js";
import { planForm } from "./plan.js";
import { address } from "./route.js";
import { rowList } from "./rows.js";
import { ruleMaker } from "./rule.js";
import { prose, value } from "./text.js";
import { count, number } from "./words.js";

const GONE = "This cause has no rows any more. They failed again with another cause, or were removed.";

/** @param {Visit} visit @returns {Promise<View>} */
export async function causeView(visit) {
  const top = h("div", { class: "stack" });
  const common = h("div", { class: "pair" });
  const bar = actionBar(visit.signal);
  const selection = { cause: visit.id };
  const rows = rowList(visit.signal, selection);
  const target = { session: visit.session, selection, onDone };
  let title = "";

  const refresh = await keepFresh(visit.signal, async (api) => {
    const detail = await api.cause(visit.id).catch((error) => {
      if (title && isAbsent(error)) return null;
      throw error;
    });
    if (detail) title = problem(detail.cause.code, detail.cause.column);
    // A replay can take a cause's last row away, and its outcome must stay in view.
    patch(top, detail ? summary(detail) : heading(prose(title), GONE));
    patch(common, detail && commonest(detail));
    if (detail) offerActions(bar, target, detail);
    else bar.offer([]);
  });
  await rows.load();
  visit.signal.throwIfAborted();

  function onDone() {
    refresh();
    void rows.load();
  }
  return { title, content: h("div", { class: "stack" }, top, bar.element, common, rows.element), requery: rows.load };
}

/** @param {ActionBar} bar @param {Target} target @param {CauseDetail} detail */
function offerActions(bar, target, detail) {
  const { cause, columns } = detail;
  const replayable = !target.session.read_only && cause.open > 0;
  bar.offer(
    [
      replayable && columns && { name: "Mend and replay", primary: true, form: mendForm(detail, target) },
      cause.column && { name: "Make a rule", form: ruleForm(detail) },
      ...statusActions(target, cause),
    ],
    replayable && !columns && NO_REPLAY,
  );
}

/** @param {CauseDetail} detail @param {Target} target */
function mendForm(detail, target) {
  return (/** @type {AbortSignal} */ signal) => {
    const editor = fixEditor(detail);
    const rule = ruleMaker(signal, detail.cause.fingerprint, editor);
    const form = planForm(signal, target, {
      purpose: "Send the open rows of this cause again, changed or as they are. The preview only tries it.",
      fields: editor.element,
      action: () => ({ kind: "replay", fixes: editor.fixes() }),
      beside: rule.button,
    });
    return [form, rule.result];
  };
}

/** @param {CauseDetail} detail */
function ruleForm(detail) {
  return (/** @type {AbortSignal} */ signal) => {
    const editor = fixEditor(detail);
    const rule = ruleMaker(signal, detail.cause.fingerprint, editor);
    const purpose =
      "A rule mends records like these as they come. You get the text for the config, and nothing changes.";
    return [h("p", { class: "quiet" }, purpose), editor.element, h("div", {}, rule.button), rule.result];
  };
}

/** @param {CauseDetail} detail */
function summary({ cause, span, missing }) {
  const origin = [
    h("a", { href: address("", { table: cause.table }) }, prose(cause.table)),
    " · ",
    prose([cause.code, cause.constraint, `cause ${cause.fingerprint}`].filter(Boolean).join(" · ")),
  ];
  const through = cause.rows - cause.open - cause.waiting - cause.dismissed;
  const figures = {
    Open: number(cause.open),
    Waiting: cause.waiting > 0 && number(cause.waiting),
    Dismissed: cause.dismissed > 0 && number(cause.dismissed),
    "Gone through": through > 0 && number(through),
    "All rows": number(cause.rows),
    "First seen": ago(cause.first),
    "Last seen": ago(cause.last),
    "Newest value": cause.column && value(cause.example, 40),
  };
  return [
    heading([prose(problem(cause.code, cause.column)), " ", stateBadge(cause)], origin),
    missingWriters(missing),
    h("section", { class: "card", "aria-label": "Summary" }, facts(figures, "figures"), chart(cause, span)),
  ];
}

/** @param {CauseDetail} detail */
function commonest({ cause, values, sources, sampled }) {
  const sample = sampled < cause.rows && `Among the newest ${count(sampled, "row")}`;
  const shape = cause.column && cause.shape !== "mixed" && cause.shape && value(cause.shape, 40);
  const rowsWith = (/** @type {string} */ name) => (/** @type {string} */ text) =>
    address("rows", { cause: cause.fingerprint, [name]: text.slice(0, 200) });
  return [
    card(
      cause.column ? "Commonest values" : "Commonest messages",
      sample,
      values.length > 0
        ? ranking(values, sampled, rowsWith("search"))
        : empty("No values are stored.", cause.example && prose(cause.example)),
      shape && h("footer", {}, h("span", {}, "They all have the shape ", shape, ". ", shapeLegend())),
    ),
    card(
      "Sources",
      sample,
      sources.length > 0 ? ranking(sources, sampled, rowsWith("source")) : empty("These rows name no source."),
    ),
  ];
}

/** @param {Count[]} counts @param {number} total @param {(text: string) => string} link */
function ranking(counts, total, link) {
  const lines = counts.map(({ value: text, rows }) =>
    h(
      "li",
      { "data-key": text.slice(0, 200) },
      h("a", { href: link(text) }, value(text)),
      h("meter", { value: rows, max: total, "aria-hidden": "true" }),
      h("span", {}, number(rows)),
    ),
  );
  return h("ol", { class: "ranking" }, lines);
}
