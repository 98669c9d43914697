// Tables, which tables.css folds into blocks in a narrow window.

/** @import { Content } from "./dom.js" */
import { h } from "./dom.js";

/**
 * @template Item
 * @typedef {object} Column
 * @property {string} name
 * @property {(item: Item) => Content} cell
 * @property {string} [style] `wide` takes the room that is left, `tight` never wraps, and `count` is a number.
 */

/**
 * @template Item
 * @param {Item[]} items
 * @param {(Column<Item> | false)[]} columns
 * @param {(item: Item) => { key?: string, style?: string }} [describe] A key lets a line move in a refresh.
 */
export function table(items, columns, describe) {
  const shown = columns.filter((column) => column !== false);
  const head = shown.map(({ name, style }) => h("th", { scope: "col", class: style }, name));
  const lines = items.map((item) => {
    const line = describe?.(item);
    const cells = shown.map(({ name, style, cell }) => h("td", { class: style, "data-label": name }, cell(item)));
    return h("tr", { "data-key": line?.key, class: line?.style }, cells);
  });
  return h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, lines));
}
