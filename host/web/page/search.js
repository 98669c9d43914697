// The view of all rows, which is also where a search lands.

/** @import { View, Visit } from "./route.js" */
import { h } from "./dom.js";
import { heading } from "./parts.js";
import { patch } from "./patch.js";
import { here, refined, selectionOf } from "./route.js";
import { rowList } from "./rows.js";
import { value } from "./text.js";
import { capital } from "./words.js";

/** @param {Visit} visit @returns {View} */
export function searchView({ signal }) {
  const top = h("div");
  const rows = rowList(signal);
  const requery = () => {
    const { search } = here().query;
    const summary = search
      ? "These rows have the text in their record, key or message, in upper or lower case."
      : "Each row is a record that failed. The newest come first.";
    patch(top, heading(search ? "Search" : "Rows", summary, chips()));
    // A search or a removed filter leaves the focus nowhere.
    if (document.activeElement === document.body) top.querySelector("h1")?.focus();
    void rows.load();
  };
  requery();
  return { title: "Rows", content: h("div", { class: "stack" }, top, rows.element), requery };
}

/** The filters that the list has no control for, each as a link that removes it. */
function chips() {
  const links = Object.entries(selectionOf(here().query))
    .filter(([name]) => name !== "status" && name !== "last")
    .map(([name, text]) => {
      const link = { class: "chip", href: refined({ [name]: "" }), title: "Remove this filter", "data-key": name };
      return h("a", link, `${capital(name)} `, value(text, 60));
    });
  return h("nav", { class: "chips", "aria-label": "Filters" }, links);
}
