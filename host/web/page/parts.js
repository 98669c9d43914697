// The small pieces that views are made of.

/** @import { Missing } from "../schema.js" */
/** @import { Content } from "./dom.js" */
import { h } from "./dom.js";
import { here, refined } from "./route.js";
import { prose, statement } from "./text.js";
import { capital, explain, moment, relative, sentence } from "./words.js";

/** The attributes of a control for a record's text, which the browser must not improve. */
export const VERBATIM = { class: "value", spellcheck: "false", autocomplete: "off", autocapitalize: "off" };

/** The top of a view. @param {Content} title @param {Content} [summary] @param {Content} [aside] */
export function heading(title, summary, aside) {
  const text = h("div", {}, h("h1", { tabindex: -1 }, title), summary && h("p", { class: "quiet" }, summary));
  return h("header", { class: "heading" }, text, aside);
}

/** @param {string} title @param {Content} aside What stands beside the title. @param {Content[]} content */
export function card(title, aside, ...content) {
  const top = h("header", {}, h("h2", {}, title), aside && h("div", { class: "quiet" }, aside));
  return h("section", { class: "card", "aria-label": title }, top, ...content);
}

/** A row's status or a cause's state. @param {string} word @param {string} [meaning] */
export function badge(word, meaning) {
  return h("span", { class: `badge is-${word}`, title: meaning }, capital(word));
}

/** @param {string} time */
export function ago(time) {
  return h("time", { datetime: time, title: moment(time) }, relative(time));
}

/** Names and their values, without those that have none. @param {Record<string, Content>} pairs */
export function facts(pairs, style = "facts") {
  const fact = (/** @type {[string, Content]} */ [name, content]) =>
    content && h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, content));
  return h("dl", { class: style }, Object.entries(pairs).map(fact));
}

/** @param {"warning" | "bad"} tone @param {Content[]} content */
export function notice(tone, ...content) {
  return h("p", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : null }, ...content);
}

/** @param {unknown} error */
export const failure = (error) => notice("bad", statement(explain(error)));

/** @param {string} text */
export const loading = (text) => h("p", { class: "loading", role: "status" }, text);

/** @param {string} title @param {Content[]} advice */
export function empty(title, ...advice) {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", { class: "quiet" }, ...advice));
}

/** @param {Missing[]} writers */
export function missingWriters(writers) {
  const warning = (/** @type {Missing} */ { writer, problem }) => {
    const lack = ["The rows of the writer ", h("b", {}, prose(writer)), " are missing here. "];
    return notice("warning", lack, statement(sentence(problem)));
  };
  return h("div", { class: "stack", "data-key": "missing" }, writers.map(warning));
}

/** @param {string} name @param {HTMLElement} control */
export function labelled(name, control) {
  return h("label", { class: "labelled" }, h("span", {}, name), control);
}

/**
 * Links that each give one parameter of this view a value.
 * @param {string} label @param {string} parameter @param {Record<string, string>} values By their names.
 */
export function choices(label, parameter, values) {
  const chosen = here().query[parameter] ?? "";
  const links = Object.entries(values).map(([name, value]) =>
    h("a", { href: refined({ [parameter]: value }), "aria-current": String(value === chosen) }, name),
  );
  return h("nav", { class: "choices", "aria-label": label }, links);
}
