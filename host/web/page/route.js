// Addresses. All that a view shows follows from the part after `#`, so that it can be shared.

/** @import { Selection, Session } from "../schema.js" */
/** @import { Content } from "./dom.js" */
import { queryString } from "./api.js";

/** @typedef {Record<string, string | undefined>} Query */

/**
 * What a view is given.
 * @typedef {object} Visit
 * @property {string} id The second part of the path, such as a row's id.
 * @property {Session} session
 * @property {AbortSignal} signal Aborted when the view is left.
 */

/**
 * @typedef {object} View
 * @property {string} title
 * @property {Content} content It has an `h1`, which gets the focus.
 * @property {() => void} [requery] Follows a change of the query in place. Without it the view is opened anew.
 */

const CONDITIONS = "table status code cause column source search since until first last".split(" ");

/** Where the browser is now. */
export function here() {
  const [, path = "", search] = /^#?\/?([^?]*)(.*)/s.exec(location.hash) ?? [];
  /** @type {Query} */
  const query = Object.fromEntries(new URLSearchParams(search));
  return { path, query };
}

/** The conditions on rows that a query holds. The server checks their values. @param {Query} query @returns {Selection} */
export function selectionOf(query) {
  return Object.fromEntries(Object.entries(query).filter(([name, value]) => value && CONDITIONS.includes(name)));
}

/** @param {string} path @param {Query} [query] */
export function address(path, query = {}) {
  return `#/${path}${queryString(query)}`;
}

/** This view with other filters, from its first page. @param {Query} changes */
export function refined(changes) {
  const { path, query } = here();
  return address(path, { ...query, last: undefined, ...changes });
}
