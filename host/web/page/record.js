// A row's record: as fields with the bad ones marked, and as it was stored.

/** @import { Field, Row, RowDetail } from "../schema.js" */
/** @import { Content } from "./dom.js" */
import { h } from "./dom.js";
import { card, facts, notice } from "./parts.js";
import { prose, value, wholeValue } from "./text.js";
import { count } from "./words.js";

/** @param {RowDetail} detail */
export function recordCard({ row, fields }) {
  // Without fields, the values that the row kept of its bad columns are all there is to mark.
  const shown = fields ?? row.columns.map((bad) => ({ ...bad, original: bad.value, at_fault: true }));
  const headers = row.headers.map(({ name, value: text, value_base64: base64 }) =>
    h("div", {}, h("small", {}, prose(name)), bytes(text ?? null, base64 ?? null) ?? value(null)),
  );
  return card(
    "Record",
    null,
    caveat(row),
    shown.length > 0 && fieldList(shown, fieldValue),
    facts({
      "As it came": bytes(row.payload, row.payload_base64),
      Correction: bytes(row.edited_payload, row.edited_payload_base64),
      Key: bytes(row.key, row.key_base64),
      Headers: headers.length > 0 && headers,
      Encoded: bytes(null, row.encoded_base64),
    }),
  );
}

/** Each field's name beside what `draw` makes of it. @template {Field} F @param {F[]} fields @param {(field: F) => Content} draw */
export function fieldList(fields, draw) {
  const line = (/** @type {F} */ field) =>
    h(
      "div",
      { class: field.at_fault ? "at-fault" : null },
      h("dt", {}, prose(field.name), field.at_fault && [" ", h("span", { class: "badge" }, "At fault")]),
      h("dd", {}, draw(field)),
    );
  return h("dl", { class: "fields" }, fields.map(line));
}

/** @param {Field} field */
function fieldValue({ value: text, original }) {
  return [wholeValue(text), text !== original && h("small", {}, "Corrected from ", value(original))];
}

/** @param {Row} row */
function caveat({ redacted, truncated, payload_len: length }) {
  const replay = "A replay reads the whole record from its source again.";
  if (redacted) return notice("warning", `This record is private, so it is masked or withheld here. ${replay}`);
  return (
    truncated && notice("warning", `Only the start of this record's ${count(length, "byte")} is stored. ${replay}`)
  );
}

/** @param {string | null} text @param {string | null} base64 */
function bytes(text, base64) {
  if (text !== null) return wholeValue(text);
  return base64 && h("div", {}, wholeValue(base64), h("small", {}, "These bytes are not text, so they are in Base64."));
}
