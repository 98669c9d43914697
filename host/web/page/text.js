// Shows text from records, which may hold anything: it stays text, what is invisible gets a mark, and what is
// long is cut.

import { h } from "./dom.js";
import { count } from "./words.js";

/** Control, bidi and zero-width characters, spaces other than the plain one, and plain ones at either end. */
const UNSEEN = /([\p{Cc}\p{Cf}\p{Cs}\p{Default_Ignorable_Code_Point}]|(?! )\p{Z}|^ +|(?<! ) +$)/u;

const NAMED = new Map([
  ["\n", { sign: "↵", name: "A line break" }],
  ["\r", { sign: "CR", name: "A carriage return" }],
  ["\t", { sign: "→", name: "A tab" }],
]);

const FIRST_PART = 2000;
const NEXT_PART = 20_000;

/** A value for a list, cut to a length. @param {string | null} text */
export function value(text, length = 120) {
  if (!text) return h("span", { class: "absent" }, text === null ? "null" : "empty");
  return h("bdi", { class: "value" }, clipped(text, length));
}

/** A message or a name, which can quote a record. @param {string} text */
export function prose(text, length = 400) {
  return h("bdi", {}, clipped(text, length));
}

/** What the server says in its own words, with `code` set apart. @param {string} text */
export function statement(text) {
  const pieces = start(text, FIRST_PART).split(/`([^`\n]+)`/);
  // Its line breaks and indents are meant, as when it points at a place in a regular expression.
  const plain = (/** @type {string} */ piece) =>
    piece.split(/([ \n]+)/).flatMap((bit) => (bit.trim() ? marked(bit) : bit));
  const style = text.includes("\n") ? "value" : null;
  const content = pieces.flatMap((piece, place) => (place % 2 === 1 ? h("code", {}, marked(piece)) : plain(piece)));
  return h("bdi", { class: style }, content);
}

/** A whole value. A long one comes a part at a time, as a megabyte of marks would freeze the tab. */
export function wholeValue(/** @type {string | null} */ text) {
  if (!text) return value(text);
  const more = h("button", { type: "button", class: "link", onclick: () => reveal(NEXT_PART) });
  const element = h("bdi", { class: "value whole", tabindex: text.length > FIRST_PART ? 0 : null });
  let shown = 0;
  const reveal = (/** @type {number} */ length) => {
    const part = start(text.slice(shown), length);
    shown += part.length;
    element.append(...marked(part));
    if (shown === text.length && document.activeElement === more) element.focus();
    more.textContent = `Show more (${count(text.length - shown, "character is", "characters are")} left)`;
    more.hidden = shown === text.length;
  };
  reveal(FIRST_PART);
  return h("div", {}, element, !more.hidden && more);
}

/** @param {string} text @param {number} length */
function clipped(text, length) {
  return text.length > length ? marked(`${start(text, length)}…`) : marked(text);
}

/** The start of a text, without half of a surrogate pair at its end. @param {string} text @param {number} length */
function start(text, length) {
  const splitsPair = (text.codePointAt(length - 1) ?? 0) > 0xffff;
  return text.slice(0, splitsPair ? length + 1 : length);
}

/** @param {string} text */
function marked(text) {
  // `split` puts what the pattern's group caught at the odd places.
  return text.split(UNSEEN).flatMap((piece, place) => (place % 2 === 1 ? mark(piece) : piece || []));
}

/** @param {string} piece One character, or a run of spaces. */
function mark(piece) {
  const code = `U+${piece.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
  const { sign, name } = piece.startsWith(" ")
    ? { sign: "·".repeat(piece.length), name: count(piece.length, "space") }
    : (NAMED.get(piece) ?? { sign: code, name: "An invisible character" });
  return h("span", { class: piece === "\n" ? "unseen break" : "unseen", title: name }, sign);
}
