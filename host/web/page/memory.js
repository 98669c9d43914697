// What the browser remembers between visits. Where it refuses to, a value lasts as long as the tab.

/** @typedef {"token" | "name"} Key */

/** @type {Map<Key, string>} */
const unsaved = new Map();

/** @param {Key} key */
export function recall(key) {
  try {
    return unsaved.get(key) ?? localStorage.getItem(`remand.${key}`);
  } catch {
    return null;
  }
}

/** @param {Key} key @param {string} value */
export function remember(key, value) {
  try {
    localStorage.setItem(`remand.${key}`, value);
  } catch {
    unsaved.set(key, value);
  }
}
