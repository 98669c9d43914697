// One row: its record, what the policy decided, and what has been done to it since.

/** @import { Row, RowDetail } from "../schema.js" */
/** @import { ActionBar } from "./actions.js" */
/** @import { Target } from "./plan.js" */
/** @import { View, Visit } from "./route.js" */
import { actionBar, NO_REPLAY, statusActions } from "./actions.js";
import { deedTable } from "./deeds.js";
import { fill, h } from "./dom.js";
import { keepFresh } from "./live.js";
import { mendForm } from "./mend.js";
import { problem } from "./naming.js";
import { edits } from "./outcome.js";
import { ago, badge, card, empty, facts, heading } from "./parts.js";
import { patch } from "./patch.js";
import { recordCard } from "./record.js";
import { address } from "./route.js";
import { prose, value } from "./text.js";
import { capital, count, moment, number } from "./words.js";

/** @param {Visit} visit @returns {Promise<View>} */
export async function rowView({ id, session, signal }) {
  const top = h("div", { class: "stack" });
  const body = h("div", { class: "pair uneven" });
  const bar = actionBar(signal);
  /** @type {RowDetail} */
  let detail;
  let drawn = "";
  let title = "";

  const refresh = await keepFresh(signal, async (api) => {
    detail = await api.row(id);
    title = detail.where || "Row";
    patch(top, summary(detail));
    // The address may hold only the start of the id.
    const selection = { first: detail.row.id, last: detail.row.id };
    offerActions(bar, { session, selection, onDone: () => refresh() }, () => detail);

    // Long values stay unfolded for as long as the row does not change.
    const state = JSON.stringify(detail);
    if (state !== drawn) fill(body, particulars(detail));
    drawn = state;
  });
  return { title, content: h("div", { class: "stack" }, top, bar.element, body) };
}

/** @param {ActionBar} bar @param {Target} target @param {() => RowDetail} current */
function offerActions(bar, target, current) {
  const { row, can_replay: canReplay } = current();
  const replayable = !target.session.read_only && row.status === "open";
  bar.offer(
    [
      replayable && canReplay && { name: "Mend and replay", primary: true, form: mendForm(target, current) },
      ...statusActions(target, { open: 0, waiting: 0, dismissed: 0, [row.status]: 1 }),
    ],
    replayable && !canReplay && NO_REPLAY,
  );
}

/** @param {RowDetail} detail */
function particulars(detail) {
  const { row, history } = detail;
  const deeds = history.length > 0 ? deedTable(history) : empty("Nobody has acted on this row.");
  return [recordCard(detail), decision(row), card("History", null, deeds), origin(row)];
}

/** @param {RowDetail} detail */
function summary({ row, where }) {
  const links = [
    h("a", { href: address("", { table: row.table }) }, prose(row.table)),
    " · ",
    h("a", { href: address(`causes/${row.fingerprint}`) }, prose(problem(row.code, row.columns[0]?.name))),
    " · ",
    ago(row.time),
  ];
  return [
    heading([prose(where || row.id), " ", badge(row.status)], links),
    h("p", { class: `message is-${row.status}` }, prose(row.message, 2000)),
  ];
}

/** @param {Row} row */
function decision(row) {
  const waiting = row.status === "waiting";
  return card(
    "What was decided",
    null,
    facts({
      Decision: row.decision && prose(capital(row.decision)),
      Reason: row.reason ? prose(row.reason) : row.decision && h("span", { class: "quiet" }, "The policy gave none."),
      "Policy fault": row.fault && prose(row.fault),
      Policy: policy(row),
      Repair: row.repair && [edits(row.repair.edits), h("small", {}, "By ", policy(row.repair))],
      Attempts: number(row.attempts),
      "Next attempt": waiting && row.next_attempt && [ago(row.next_attempt), h("small", {}, moment(row.next_attempt))],
      "Waits behind":
        waiting && row.behind && h("a", { href: address(`rows/${row.behind}`) }, "An earlier row of its key"),
      Replayed: row.replays > 0 && count(row.replays, "time"),
      Note: row.note && prose(row.note),
      "Last changed": row.updated && ago(row.updated),
    }),
  );
}

/** @param {{ policy: string, policy_sha256: string }} decider */
function policy({ policy: name, policy_sha256: hash }) {
  const version = h("span", { class: "quiet", title: hash }, `version ${hash.slice(0, 8)}`);
  return name && h("span", {}, prose(name), " ", hash && version);
}

/** @param {Row} row */
function origin(row) {
  const attributes = Object.entries(row.attributes).map(([name, text]) =>
    h("div", {}, value(`${name} = ${text}`, 400)),
  );
  return card(
    "The failure",
    null,
    facts({
      Code: prose(row.code),
      Time: moment(row.time),
      Class: row.class,
      Severity: row.severity,
      Stage: prose(row.stage),
      Job: row.job && prose(row.job),
      Operator: row.operator && prose(row.operator),
      Source: row.source && prose(row.source),
      Partition: row.partition?.toString(),
      Sequence: row.sequence?.toString(),
      Attributes: attributes.length > 0 && attributes,
      Id: value(row.id),
    }),
  );
}
