// Redraws by changing only what differs, so that focus, selection and scroll outlive each refresh.
// A node that stays keeps its old listeners, so a listener must not depend on what may have changed.

/** @import { Content } from "./dom.js" */
import { h } from "./dom.js";

/**
 * Makes an element hold the content. Siblings are paired by `data-key`, and otherwise in order.
 * @param {Element} element @param {Content[]} content
 */
export function patch(element, ...content) {
  const focused = document.activeElement;
  patchChildren(element, h("div", {}, ...content));
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Node} parent @param {Node} model */
function patchChildren(parent, model) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) spare.set(kind(node), [...(spare.get(kind(node)) ?? []), node]);

  const wanted = [...model.childNodes].map((fresh) => {
    const old = spare.get(kind(fresh))?.shift();
    if (old && !old.isEqualNode(fresh)) patchNode(old, fresh);
    return old ?? fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();

  // Moving a node ends its selection and its focus, so the others make way for it. A selection comes first,
  // because the focus can be given back.
  const stays = wanted.some(isSelected) ? isSelected : hasFocus;
  wanted.forEach((node, place) => {
    if (stays(node)) while (parent.childNodes[place] !== node) parent.childNodes[place]?.remove();
    else if (parent.childNodes[place] !== node) parent.insertBefore(node, parent.childNodes[place] ?? null);
  });
}

/** @param {Node} old @param {Node} fresh */
function patchNode(old, fresh) {
  if (old instanceof Element && fresh instanceof Element) {
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    patchChildren(old, fresh);
  } else if (!isSelected(old)) {
    old.nodeValue = fresh.nodeValue;
  }
}

/** @param {Node} node */
function kind(node) {
  return `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : null}`;
}

/** @param {Node} node */
function hasFocus(node) {
  return node.contains(document.activeElement);
}

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return selection?.type === "Range" && selection.containsNode(node, true);
}
