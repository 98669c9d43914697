// The failures on which a table's shadow policy would have decided otherwise.

/** @import { Disagreement } from "../schema.js" */
/** @import { View, Visit } from "./route.js" */
import { h } from "./dom.js";
import { keepFresh } from "./live.js";
import { ago, card, empty, facts, heading } from "./parts.js";
import { patch } from "./patch.js";
import { table } from "./table.js";
import { prose } from "./text.js";
import { capital, number } from "./words.js";

/** @param {Visit} visit @returns {Promise<View>} */
export async function shadowView({ signal }) {
  const list = h("div", { class: "stack" });
  await keepFresh(signal, async (api) => {
    const { disagreements } = await api.shadow();
    patch(list, disagreements.length > 0 ? disagreements.map(draw) : nothing());
  });
  const summary = "A shadow policy sees each failure and changes nothing. Here it would have decided otherwise.";
  return { title: "Shadow", content: h("div", { class: "stack" }, heading("Shadow", summary), list) };
}

function nothing() {
  const advice = [
    "To try a policy on live failures, name it as the table's ",
    h("code", {}, "shadow"),
    " in the config.",
  ];
  return h("div", { class: "card" }, empty("No shadow policy has disagreed.", advice));
}

/** @param {Disagreement} disagreement */
function draw({
  table: name,
  code,
  shadow,
  policy_said: policySaid,
  shadow_said: shadowSaid,
  failures,
  last,
  examples,
}) {
  const figures = {
    Failures: number(failures),
    "The policy said": prose(capital(policySaid)),
    "The shadow said": prose(capital(shadowSaid)),
    "Last seen": ago(last),
  };
  const section = card(
    `${name} · ${code}`,
    prose(`The shadow is ${shadow}.`),
    facts(figures, "figures"),
    table(examples, [
      { name: "Where", style: "slim", cell: (example) => prose(example.where) },
      { name: "Failure", style: "wide", cell: (example) => prose(example.message) },
      { name: "Policy", style: "said", cell: (example) => prose(example.policy_said) },
      { name: "Shadow", style: "said", cell: (example) => prose(example.shadow_said) },
      { name: "Failed", style: "tight quiet", cell: (example) => ago(example.time) },
    ]),
  );
  section.dataset.key = JSON.stringify([name, code, shadow, policySaid, shadowSaid]);
  return section;
}
