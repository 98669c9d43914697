// The history of all actions.

/** @import { View, Visit } from "./route.js" */
import { deedTable } from "./deeds.js";
import { h } from "./dom.js";
import { keepFresh } from "./live.js";
import { empty, heading } from "./parts.js";
import { patch } from "./patch.js";
import { here, refined } from "./route.js";
import { count } from "./words.js";

const USUAL = "100";
const MOST = "1000";

/** @param {Visit} visit @returns {Promise<View>} */
export async function historyView({ signal }) {
  const list = h("div", { class: "card" });
  const requery = await keepFresh(signal, async (api) => {
    const limit = here().query.limit ?? USUAL;
    const { history: deeds } = await api.history(limit);
    const footer = h(
      "footer",
      {},
      h("span", {}, `This shows the newest ${count(deeds.length, "action")}.`),
      limit !== MOST && h("a", { href: refined({ limit: MOST }) }, "Show more actions"),
    );
    const nothing = empty("Nobody has acted on a row yet.", "Each replay, dismissal and retry will be listed here.");
    patch(list, deeds.length > 0 ? deedTable(deeds) : nothing, deeds.length === Number(limit) && footer);
  });
  const top = heading("History", "This is who did what to which rows, on this page or with the command.");
  return { title: "History", content: h("div", { class: "stack" }, top, list), requery };
}
