// The one way in which anything is changed: fill in a form, see a preview, confirm, and watch it run.

/** @import { Action, Plan, Selection, Session } from "../schema.js" */
/** @import { Content } from "./dom.js" */
import { connect, isOutage } from "./api.js";
import { fill, h, submitting } from "./dom.js";
import { pause, turns } from "./live.js";
import { recall, remember } from "./memory.js";
import { command, details, forecast, report } from "./outcome.js";
import { failure, labelled } from "./parts.js";
import { patch } from "./patch.js";
import { count, number } from "./words.js";

/** @typedef {{ session: Session, selection: Selection, onDone: () => void }} Target The rows to act on. */

/**
 * @typedef {object} Form
 * @property {string} purpose
 * @property {() => Action} action Reads the fields.
 * @property {Content} [fields] Without any, the preview starts at once.
 * @property {Content} [beside] Other buttons.
 */

const ASKED = "The fleet's workers have been asked. You may leave this page, and see the outcome under History.";

/** @param {AbortSignal} signal @param {Target} target @param {Form} form */
export function planForm(signal, { session, selection, onDone }, { purpose, action, fields, beside }) {
  const start = h("button", { class: "primary" }, "Preview");
  const controls = h("fieldset", { class: "stack" }, fields, h("div", { class: "buttons" }, start, beside));
  const form = h("form", { onsubmit: submitting(preview), oninput: discard }, controls);
  const headline = h("p", { class: "headline", role: "status", tabindex: -1 });
  const body = h("div", { class: "stack" });
  const result = h("div", { class: "result" }, headline, body);
  const nextTurn = turns(signal);
  let previewing = false;

  /** @param {string} text @param {Content[]} content */
  function show(text, ...content) {
    headline.textContent = text;
    fill(body, ...content);
  }

  /** A preview holds only for the form as it was. */
  function discard() {
    previewing = false;
    start.className = "primary";
    show("");
    return nextTurn();
  }

  async function preview() {
    if (previewing) return;
    const turn = discard();
    const asked = action();
    previewing = true;
    show("Making the preview…");
    try {
      const plan = await follow(turn, await connect(turn).plan({ selection, action: asked }));
      if (plan.rows === 0 || !plan.preview) show("No row is left for this to change.");
      else show(forecast(asked, plan.rows, plan.preview), details(plan.preview, true), confirmation(turn, plan, asked));
      start.className = "";
      if (form.matches(":focus-within")) result.scrollIntoView({ block: "nearest" });
    } catch (error) {
      if (turn.aborted) return;
      show("", failure(error));
    }
    previewing = false;
  }

  /** @param {AbortSignal} turn @param {Plan} plan @param {Action} asked */
  function confirmation(turn, plan, asked) {
    const name = h("input", { value: recall("name") ?? session.user, required: true, autocomplete: "name" });
    const hopeless = plan.preview?.changed === 0;
    const button = h(
      "button",
      { class: hopeless ? null : "primary" },
      command(asked, plan.rows),
      hopeless && " anyway",
    );
    const confirm = () => {
      remember("name", name.value);
      void run(turn, plan.id, asked, name.value);
    };
    return h("form", { class: "confirm", onsubmit: submitting(confirm) }, labelled("Your name", name), button);
  }

  /** @param {AbortSignal} turn @param {string} id @param {Action} asked @param {string} by */
  async function run(turn, id, asked, by) {
    controls.disabled = true;
    show("Working on it…");
    headline.focus();
    try {
      const started = await connect(turn).confirm(id, { by });
      if (session.fleet) show(ASKED);
      const { rows, outcome } = await follow(turn, started);
      show(outcome ? report(asked, rows, outcome) : "It is done.", outcome && details(outcome, false));
    } catch (error) {
      if (turn.aborted) return;
      // The confirmation may or may not have arrived. The server acts on only one, so it is safe to repeat.
      const again = h("button", { type: "button", onclick: () => run(turn, id, asked, by) }, "Try again");
      show("", failure(error), isOutage(error) && h("div", {}, again));
    }
    controls.disabled = false;
    onDone();
  }

  /** Shows a plan's progress until it comes to rest. @param {AbortSignal} turn @param {Plan} plan */
  async function follow(turn, plan) {
    let lost = false;
    for (let delay = 50; plan.state === "previewing" || plan.state === "running"; delay = Math.min(2 * delay, 1000)) {
      patch(body, progress(plan, lost));
      await pause(delay);
      try {
        plan = await connect(turn).progress(plan.id);
        lost = false;
      } catch (error) {
        if (!isOutage(error)) throw error;
        lost = true;
      }
    }
    if (plan.state === "failed") throw new Error(plan.error ?? "It failed, and the server does not say why.");
    return plan;
  }

  if (!fields) void preview();
  return h("div", { class: "stack" }, h("p", { class: "quiet" }, purpose), form, result);
}

/** @param {Plan} plan @param {boolean} lost */
function progress({ done, rows }, lost) {
  const text = lost ? "The connection is lost, and the page keeps trying." : `${number(done)} of ${count(rows, "row")}`;
  const bar = h("progress", { max: rows || null, value: done || null, "aria-label": "Progress" });
  return h("div", { class: "progress" }, bar, (lost || rows > 0) && h("span", { class: "quiet" }, text));
}
