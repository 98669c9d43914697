// The buttons for what can be done to some rows, and the panel in which one action's form opens.

/** @import { Content } from "./dom.js" */
/** @import { Target } from "./plan.js" */
import { fill, h } from "./dom.js";
import { turns } from "./live.js";
import { card, labelled } from "./parts.js";
import { patch } from "./patch.js";
import { planForm } from "./plan.js";

/**
 * @typedef {object} Offer
 * @property {string} name
 * @property {boolean} [primary]
 * @property {(signal: AbortSignal) => Content} form The signal is aborted when the form is closed.
 */

/** @typedef {ReturnType<typeof actionBar>} ActionBar */

export const NO_REPLAY = "The config has no [load] section for this table, so it cannot be replayed here.";

/** @param {AbortSignal} signal */
export function actionBar(signal) {
  const buttons = h("div", { class: "buttons", role: "group", "aria-label": "Actions" });
  const panel = h("div", { class: "panel" });
  const nextTurn = turns(signal);
  /** @type {Offer[]} */
  let offers = [];
  /** @type {string | false | undefined} */
  let note;
  /** @type {string | undefined} */
  let chosen;

  function draw() {
    // A button finds its offer by name, so the listener that outlives a patch is as good as a new one.
    const button = (/** @type {Offer} */ { name, primary }) => {
      const state = { "aria-expanded": String(name === chosen), class: primary && !chosen ? "primary" : null };
      return h("button", { type: "button", "data-key": name, ...state, onclick: () => open(name) }, name);
    };
    patch(buttons, offers.map(button), note && h("span", { class: "quiet" }, note));
  }

  /** @param {string} name */
  function open(name) {
    const offer = offers.find((candidate) => candidate.name === name);
    if (offer && name !== chosen) {
      chosen = name;
      const closer = h("button", { type: "button", class: "link", onclick: close }, "Close");
      fill(panel, card(name, closer, h("div", { class: "stack inset" }, offer.form(nextTurn()))));
      draw();
    }
    /** @type {HTMLElement | null} */
    const first = panel.querySelector("[autofocus]") ?? panel.querySelector(".inset :is(select, input, button)");
    first?.focus();
  }

  function close() {
    /** @type {HTMLElement | null} */
    const opener = buttons.querySelector("[aria-expanded=true]") ?? document.querySelector("h1");
    chosen = undefined;
    nextTurn();
    fill(panel);
    draw();
    opener?.focus();
  }

  return {
    element: h("div", { class: "actions" }, buttons, panel),
    /**
     * An open form stays, with its outcome, even if its action is no longer offered.
     * @param {(Offer | false | null | "")[]} possible @param {string | false} [why] Why one is not.
     */
    offer(possible, why) {
      offers = possible.flatMap((offer) => offer || []);
      note = why;
      draw();
    },
  };
}

/**
 * The actions that change only the status of rows, as far as there are rows for them.
 * @param {Target} target @param {{ open: number, waiting: number, dismissed: number }} rows
 * @returns {(Offer | false)[]}
 */
export function statusActions(target, { open, waiting, dismissed }) {
  if (target.session.read_only) return [];
  /** @type {(kind: "retry" | "reopen", purpose: string) => Offer["form"]} */
  const plain = (kind, purpose) => (signal) => planForm(signal, target, { purpose, action: () => ({ kind }) });
  return [
    waiting > 0 && {
      name: "Send now",
      form: plain(
        "retry",
        "A waiting row becomes due at once, and follows any earlier rows of its key. " +
          "The table's running job sends it, or else its next one does.",
      ),
    },
    open + waiting > 0 && { name: "Dismiss", form: (signal) => dismissal(signal, target) },
    dismissed > 0 && {
      name: "Reopen",
      form: plain("reopen", "A dismissed row becomes open again, so that it can be mended and replayed."),
    },
  ];
}

/** @param {AbortSignal} signal @param {Target} target */
function dismissal(signal, target) {
  const reason = h("input", { required: true, pattern: ".*\\S.*", placeholder: "Tell the next person why" });
  return planForm(signal, target, {
    purpose: "A dismissed row is given up, and no longer counts as open or waiting. You can reopen it later.",
    fields: labelled("Reason", reason),
    action: () => ({ kind: "dismiss", reason: reason.value.trim() }),
  });
}
