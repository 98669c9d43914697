// The steps of a fix for a whole cause.

/** @import { CauseDetail, Fix } from "../schema.js" */
import { h } from "./dom.js";
import { labelled, VERBATIM } from "./parts.js";

/** @typedef {ReturnType<typeof fixEditor>} FixEditor */

/** @type {Record<Fix["op"], string>} */
const CHANGES = {
  set: "Set to a value",
  set_null: "Make null",
  replace: "Replace by a regular expression",
  trim: "Trim spaces",
  lowercase: "Make lower case",
  uppercase: "Make upper case",
};

/** Its element gets an `input` event at every change. @param {CauseDetail} detail */
export function fixEditor({ cause, columns }) {
  const names = columns ?? cause.column?.split(/, ?/) ?? [];
  /** @type {Set<ReturnType<typeof step>>} */
  const steps = new Set();
  const list = h("ol", { class: "steps" });
  const adder = h("button", { type: "button", class: "link", onclick: () => add().focus() }, "Add a step");
  const element = h("div", { class: "stack" }, list, h("div", {}, adder));
  const changed = () => element.dispatchEvent(new Event("input", { bubbles: true }));

  function add() {
    const added = step(names, cause.column, () => {
      steps.delete(added);
      added.element.remove();
      adder.focus();
      changed();
    });
    steps.add(added);
    list.append(added.element);
    changed();
    return added;
  }

  if (cause.column) add();
  return { element, fixes: () => [...steps].flatMap(({ fix }) => fix() ?? []) };
}

/** @param {string[]} columns @param {string | null} atFault @param {() => void} remove */
function step(columns, atFault, remove) {
  const options = columns.map((name) => h("option", { value: name, selected: name === atFault }, name));
  const column = h("select", {}, options);
  const change = h(
    "select",
    { autofocus: true, onchange: showInputs },
    h("option", { value: "" }, "Leave as it is"),
    Object.entries(CHANGES).map(([op, name]) => h("option", { value: op }, name)),
  );
  const value = h("input", VERBATIM);
  const pattern = h("input", { ...VERBATIM, placeholder: "[$,]" });
  const replacement = h("input", { ...VERBATIM, placeholder: "nothing" });
  const hint = "Each match is replaced. In the replacement, ${1} is the first group and $$ is a dollar sign.";
  const inputs = {
    set: [labelled("Value", value)],
    replace: [labelled("Pattern", pattern), labelled("Replacement", replacement), h("small", {}, hint)],
  };

  function showInputs() {
    pattern.required = change.value === "replace";
    for (const [op, elements] of Object.entries(inputs))
      for (const input of elements) input.hidden = op !== change.value;
  }
  showInputs();

  /** @returns {Fix | undefined} */
  function fix() {
    const op = /** @type {Fix["op"] | ""} */ (change.value);
    if (op === "") return undefined;
    if (op === "set") return { column: column.value, op, value: value.value };
    if (op === "replace") return { column: column.value, op, pattern: pattern.value, with: replacement.value };
    return { column: column.value, op };
  }

  const remover = h(
    "button",
    { type: "button", class: "link", "aria-label": "Remove this step", onclick: remove },
    "Remove",
  );
  const element = h(
    "li",
    {},
    labelled("Column", column),
    labelled("Change", change),
    inputs.set,
    inputs.replace,
    remover,
  );
  return { element, fix, focus: () => column.focus() };
}
