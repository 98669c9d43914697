// Numbers, times and errors, as people read them.

const NUMBER = new Intl.NumberFormat("en");
const RELATIVE = new Intl.RelativeTimeFormat("en");
const LIST = new Intl.ListFormat("en-GB");

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
  ["second", 1000],
];

/** @param {number} n */
export const number = (n) => NUMBER.format(n);

/** "a, b and c". @param {string[]} items */
export const list = (items) => LIST.format(items);

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** "1 row", "2 rows", or with both forms given, "2 rows are". @param {number} n @param {string} one */
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

/** In UTC, as the command prints times. @param {string | number} time */
export const moment = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;

/** "5 minutes ago", or "in 2 hours". @param {string} time */
export function relative(time) {
  const ms = Date.parse(time) - Date.now();
  const [unit, size] = UNITS.find(([, length]) => Math.abs(ms) >= length) ?? ["second", 1000];
  if (unit === "second") return ms > 5000 ? "within a minute" : "just now";
  return RELATIVE.format(Math.round(ms / size), unit);
}

/** @param {number} ms */
export function duration(ms) {
  const [unit, size] = UNITS.find(([, length]) => ms >= length) ?? ["millisecond", 1];
  return count(Math.round((ms / size) * 10) / 10, unit);
}

/** The server words things for a terminal, without a capital or a full stop. @param {string} text */
export function sentence(text) {
  // A name such as `remand.toml` keeps its case.
  const opened = /^[a-z]+ /.test(text) ? capital(text) : text;
  return /[.?!]$/.test(text) ? opened : `${opened}.`;
}

/** @param {unknown} error */
export const explain = (error) => sentence(error instanceof Error ? error.message : String(error));
