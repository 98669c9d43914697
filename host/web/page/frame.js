// The bar above every view: where one is, how the server was started, and the search.

/** @import { Session } from "../schema.js" */
import { byId, fill, h, submitting } from "./dom.js";
import { address, here } from "./route.js";

const search = /** @type {HTMLInputElement} */ (byId("search"));

/** @param {() => void} again Repeats the search that is shown, for which the address does not change. */
export function wireFrame(again) {
  const find = () => {
    const target = address("rows", { search: search.value });
    search.blur();
    if (location.hash === target) again();
    else location.hash = target;
  };
  byId("finder").addEventListener("submit", submitting(find));
  byId("skip").addEventListener("click", () => document.querySelector("h1")?.focus());

  addEventListener("keydown", (event) => {
    const typing = event.target instanceof Element && event.target.matches("input, textarea, select");
    if (event.key !== "/" || typing || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    search.focus();
    search.select();
  });
}

/** A first click often moves things, and the second of a double click must not press what has slid under it. */
export function guardDoubleClicks() {
  /** @type {EventTarget | null} */
  let first = null;
  const guard = (/** @type {MouseEvent} */ event) => {
    if (event.type === "mousedown" && event.detail === 1) first = event.target;
    if (event.detail < 2 || event.target === first) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("mousedown", guard, true);
  addEventListener("click", guard, true);
}

/** @param {Session} [session] */
export function drawFrame(session) {
  const { path, query } = here();
  const section = address(path.replace(/^causes\/.*|\/.*/, ""));
  for (const link of byId("views").children) link.ariaCurrent = link.getAttribute("href") === section ? "page" : null;
  if (document.activeElement !== search) search.value = query.search ?? "";
  if (!session) return;

  /** @type {(name: string, title: string) => Node} */
  const mode = (name, title) => h("span", { class: "badge", title }, name);
  fill(
    byId("mode"),
    session.fleet && mode("Fleet", "These are the rows of the whole fleet. Its workers carry out what you ask."),
    session.read_only && mode("Read-only", "The server was started with --read-only, so nothing can be changed here."),
  );
}
