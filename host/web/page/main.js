// Opens the view that the address names.

/** @import { View, Visit } from "./route.js" */
import { ApiError, connect, gate, isAbsent } from "./api.js";
import { causeView } from "./cause.js";
import { byId, fill, h } from "./dom.js";
import { drawFrame, guardDoubleClicks, wireFrame } from "./frame.js";
import { historyView } from "./history.js";
import { overviewView } from "./overview.js";
import { failure, loading } from "./parts.js";
import { here } from "./route.js";
import { rowView } from "./row.js";
import { searchView } from "./search.js";
import { shadowView } from "./shadow.js";
import { takeToken, tokenView } from "./token.js";

/** @type {Map<string, (visit: Visit) => View | Promise<View>>} */
const VIEWS = new Map(
  Object.entries({
    "": overviewView,
    "causes/*": causeView,
    rows: searchView,
    "rows/*": rowView,
    shadow: shadowView,
    history: historyView,
  }),
);

const main = byId("view");
let visit = new AbortController();
/** @type {{ path: string, view: View } | undefined} */
let shown;

/** The browser would restore a position before the view is there to scroll, so each entry's is kept here. */
const scrolls = new Map();
let entry = nameEntry();

function nameEntry() {
  if (!history.state) history.replaceState(Math.random(), "");
  return history.state;
}

function navigate() {
  scrolls.set(entry, scrollY);
  entry = nameEntry();
  if (shown?.path === here().path && shown.view.requery) {
    drawFrame();
    shown.view.requery();
  } else {
    void open();
  }
}

async function open() {
  const signal = leave();
  drawFrame();
  fill(main, loading("Loading…"));
  try {
    const session = await connect(signal).session();
    drawFrame(session);
    const { path } = here();
    const [name = "", id = ""] = path.split("/");
    const view = VIEWS.get(id ? `${name}/*` : name);
    if (!view) throw new ApiError(404, "There is no page at this address.");
    show(await view({ id, session, signal }));
  } catch (error) {
    if (!signal.aborted) show(failedView(error));
  }
}

/** Stops the work of the view that is shown, and gives the signal for the next. */
function leave() {
  visit.abort();
  visit = new AbortController();
  shown = undefined;
  return visit.signal;
}

/** @param {View} view */
function show(view) {
  shown = { path: here().path, view };
  document.title = `${view.title} · Remand`;
  fill(main, view.content);
  scrollTo(0, scrolls.get(entry) ?? 0);
  // Someone who has begun to type a search keeps the focus.
  if (document.activeElement === byId("search")) return;
  /** @type {HTMLElement | null} */
  const start = main.querySelector("[autofocus]") ?? main.querySelector("h1");
  start?.focus({ preventScroll: true });
}

/** @param {unknown} error @returns {View} */
function failedView(error) {
  const absent = isAbsent(error);
  const title = absent ? "Nothing is here" : "This view cannot be shown";
  const onward = absent
    ? h("a", { href: "#/" }, "Go to the overview")
    : h("button", { type: "button", onclick: open }, "Try again");
  return { title, content: h("div", { class: "lone" }, h("h1", { tabindex: -1 }, title), failure(error), onward) };
}

gate.addEventListener("refused", () => {
  leave();
  show(tokenView(open));
});
addEventListener("hashchange", navigate);
history.scrollRestoration = "manual";
takeToken();
wireFrame(navigate);
guardDoubleClicks();
void open();
