// The form that mends one record: field by field, or whole if it cannot be split into fields.

/** @import { Action, Field, Fix, RowDetail } from "../schema.js" */
/** @import { Form, Target } from "./plan.js" */
import { h } from "./dom.js";
import { labelled, VERBATIM } from "./parts.js";
import { planForm } from "./plan.js";
import { fieldList } from "./record.js";
import { value } from "./text.js";

const SAFE = "The preview only tries it.";

/** @param {Target} target @param {() => RowDetail} current A replay that fails still stores its correction. */
export function mendForm(target, current) {
  return (/** @type {AbortSignal} */ signal) =>
    planForm(signal, target, current().fields ? byField(current) : whole(current));
}

/** @param {() => RowDetail} current @returns {Form} */
function byField(current) {
  const editors = (current().fields ?? []).map((field) => ({ ...field, ...fieldEditor(field) }));
  /** @returns {Fix[]} */
  const fixes = () =>
    editors.flatMap(({ name: column, read }) => {
      const stored = current().fields?.find((field) => field.name === column)?.value ?? null;
      const typed = read();
      if (typed === asTyped(stored)) return [];
      return typed === null ? { column, op: "set_null" } : { column, op: "set", value: typed };
    });
  return {
    purpose: `Correct the fields, and send the record again. ${SAFE}`,
    fields: fieldList(editors, ({ element }) => element),
    action: () => ({ kind: "replay", fixes: fixes() }),
  };
}

/** @param {Field} field */
function fieldEditor({ name, value: text, at_fault: atFault }) {
  const isNull = h("input", { type: "checkbox", checked: text === null, "aria-label": `Make ${name} null` });
  // An `input` would drop line breaks.
  const long = text !== null && (text.length > 200 || /[\r\n]/.test(text));
  const oninput = () => (isNull.checked = false);
  const control = h(long ? "textarea" : "input", { ...VERBATIM, "aria-label": name, autofocus: atFault, oninput });
  control.value = text ?? "";
  // A control shows no invisible character, and one of those may be the very fault.
  const element = h(
    "div",
    { class: "editor" },
    control,
    h("label", {}, isNull, "Null"),
    atFault && h("small", {}, "It failed as ", value(text)),
  );
  return { element, read: () => (isNull.checked ? null : control.value) };
}

/** @param {() => RowDetail} current @returns {Form} */
function whole(current) {
  // A part of a record must not be sent as if it were all, so that is not offered for editing.
  const stored = () => {
    const { row } = current();
    return row.edited_payload ?? (row.truncated || row.redacted ? null : row.payload);
  };
  const control = h("textarea", { ...VERBATIM, rows: 4, autofocus: true });
  control.value = stored() ?? "";
  /** @returns {Action} */
  const action = () =>
    control.value === (asTyped(stored()) ?? "") ? { kind: "replay" } : { kind: "replay", record: control.value };
  const advice =
    stored() === null
      ? "This record is not stored whole as text. Enter all of it, or enter nothing to send the original again."
      : "This record cannot be split into fields, so correct it as a whole.";
  return { purpose: `${advice} ${SAFE}`, fields: labelled("Whole record", control), action };
}

/** A text as it comes back from a control that nobody has touched. @param {string | null} text */
function asTyped(text) {
  return text && text.replace(/\r\n?/g, "\n");
}
