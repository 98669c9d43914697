// What a cause is called, for someone who does not know the codes.

/** @import { Cause } from "../schema.js" */
import { h } from "./dom.js";
import { badge } from "./parts.js";

const PROBLEMS = new Map([
  ["cast.invalid", "Invalid value"],
  ["cast.null", "Missing value"],
  ["cast.range", "Value out of range"],
  ["order.behind", "Held behind an earlier row"],
  ["parse.columns", "Wrong number of fields"],
  ["parse.encoding", "Wrong encoding"],
  ["parse.syntax", "Malformed record"],
  ["parse.too_large", "Record too large"],
  ["sink.check", "Failed check"],
  ["sink.foreign_key", "Missing parent"],
  ["sink.invalid", "Refused value"],
  ["sink.not_null", "Missing value"],
  ["sink.range", "Value out of range"],
  ["sink.unique", "Duplicate key"],
]);

const STATES = {
  new: "Its first row came less than a day ago.",
  returned: "It was settled, and has had new rows since.",
  ongoing: "Its first row came more than a day ago.",
  settled: "None of its rows is open or waiting.",
};

/** "Invalid value in amount". A code that has no plain name stands for itself. */
export function problem(/** @type {string} */ code, /** @type {string | null | undefined} */ column) {
  return `${PROBLEMS.get(code) ?? code}${column ? ` in ${column}` : ""}`;
}

/** @param {Cause} cause */
export const stateBadge = ({ state }) => badge(state, STATES[state]);

export function shapeLegend() {
  return ["In a shape, ", h("code", {}, "9"), " stands for digits and ", h("code", {}, "a"), " for letters."];
}
