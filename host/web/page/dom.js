// Builds elements. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | false | null | undefined} Part What is falsy is left out. */
/** @typedef {Part | Part[]} Content */
/** @typedef {Record<string, string | number | boolean | null | undefined | EventListener>} Attributes */

/**
 * An HTML element. A function among the attributes, such as `onclick`, listens to that event.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} [attributes] @param {Content[]} content
 */
export function h(tag, attributes = {}, ...content) {
  return furnish(document.createElement(tag), attributes, content);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Content[]} content */
export function svg(tag, attributes, ...content) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);
}

/** Replaces what an element holds. @param {Element} element @param {Content[]} content */
export function fill(element, ...content) {
  element.replaceChildren(...content.flat().flatMap((part) => part || []));
}

/** An element of index.html. @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`index.html has no #${id}`);
  return element;
}

/** A listener for `submit` that keeps the browser from sending the form. @param {() => unknown} action */
export function submitting(action) {
  return (/** @type {Event} */ event) => {
    event.preventDefault();
    action();
  };
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Content[]} content */
function furnish(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (typeof value === "boolean") element.toggleAttribute(name, value);
    else if (value !== null && value !== undefined) element.setAttribute(name, String(value));
  }
  fill(element, ...content);
  return element;
}
