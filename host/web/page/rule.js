// Turns a fix into a rule for the config.

/** @import { Rule } from "../schema.js" */
/** @import { FixEditor } from "./fixes.js" */
import { connect } from "./api.js";
import { fill, h } from "./dom.js";
import { turns } from "./live.js";
import { edits } from "./outcome.js";
import { failure, loading, notice } from "./parts.js";
import { address } from "./route.js";
import { table } from "./table.js";
import { prose, statement } from "./text.js";
import { count, number, sentence } from "./words.js";

/** A button, and the place for the rule that it makes. @param {AbortSignal} signal @param {string} cause @param {FixEditor} editor */
export function ruleMaker(signal, cause, editor) {
  const result = h("section", { class: "result stack", "aria-label": "Rule", tabindex: -1 });
  const nextTurn = turns(signal);

  async function make() {
    const turn = nextTurn();
    const fixes = editor.fixes();
    if (fixes.length === 0) return fill(result, notice("bad", "A rule needs a change to make. Choose one above."));
    fill(result, loading("Trying the rule on the stored failures…"));
    try {
      fill(result, draw(await connect(turn).rule({ cause, fixes })));
      result.focus();
    } catch (error) {
      if (!turn.aborted) fill(result, failure(error));
    }
  }

  editor.element.addEventListener("input", () => {
    nextTurn();
    fill(result);
  });
  return { button: h("button", { type: "button", onclick: make }, "Turn into a rule"), result };
}

/** @param {Rule} rule */
function draw({ toml, advice, compared, changed, examples }) {
  const text = h("pre", {}, toml);
  const said = h("span", { class: "quiet", role: "status" });
  const onclick = async () => {
    said.textContent = (await copy(text)) ? "It is copied." : "It is selected, for you to copy.";
  };
  const history = `This rule would have changed ${number(changed)} of ${count(compared, "stored failure")} with this code.`;
  return [
    h("p", { class: "headline" }, history),
    h("p", {}, statement(sentence(advice))),
    text,
    h("div", { class: "buttons" }, h("button", { type: "button", onclick }, "Copy the rule"), said),
    examples.length > 0 &&
      table(examples, [
        { name: "Where", style: "lead", cell: (row) => h("a", { href: address(`rows/${row.id}`) }, prose(row.where)) },
        { name: "What it would have changed", style: "wide", cell: (row) => edits(row.edits) },
      ]),
  ];
}

/** @param {HTMLElement} element */
async function copy(element) {
  try {
    await navigator.clipboard.writeText(element.textContent ?? "");
    return true;
  } catch {
    // Browsers keep `navigator.clipboard` from a page that another machine serves over plain HTTP.
    getSelection()?.selectAllChildren(element);
    return document.execCommand("copy");
  }
}
