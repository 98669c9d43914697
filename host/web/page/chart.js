// Rows over time, as bars. Each chart has its own scale, since its outline matters more than its height.

/** @import { CauseOverTime, Span } from "../schema.js" */
import { h, svg } from "./dom.js";
import { count, duration, moment } from "./words.js";

const HEIGHT = 100;
/** One row among thousands must still show. */
const LEAST = 7;

/** @param {CauseOverTime} cause @param {Span} span */
export function bars({ timeline, state }, span) {
  const peak = Math.max(...timeline);
  const bar = (/** @type {number} */ rows, /** @type {number} */ step) => {
    const height = rows > 0 ? Math.max(LEAST, (HEIGHT * rows) / peak) : 0;
    const title = svg("title", {}, `${count(rows, "row")} from ${moment(startOf(span, step))}`);
    return svg("rect", { x: step + 0.12, width: 0.76, y: HEIGHT - height, height }, title);
  };
  const attributes = {
    class: `bars is-${state}`,
    viewBox: `0 0 ${timeline.length} ${HEIGHT}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `Up to ${count(peak, "row")} in ${duration(span.step_ms)}`,
  };
  return svg("svg", attributes, timeline.map(bar));
}

/** Large bars, with their times and their scale. @param {CauseOverTime} cause @param {Span} span */
export function chart(cause, span) {
  const labels = [
    moment(span.start),
    `Each bar is ${duration(span.step_ms)}. The tallest has ${count(Math.max(...cause.timeline), "row")}.`,
    moment(startOf(span, cause.timeline.length)),
  ].map((label) => h("span", {}, label));
  return h("figure", { class: "chart" }, bars(cause, span), h("figcaption", {}, labels));
}

/** @param {Span} span @param {number} step */
function startOf(span, step) {
  return Date.parse(span.start) + step * span.step_ms;
}
