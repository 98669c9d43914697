// Chromium, and what every test holds the page to: no script error, no breach of the content security policy,
// no request to another origin, and no call or answer that openapi.json does not describe.

import assert from "node:assert/strict";
import { after } from "node:test";
import { chromium } from "playwright-core";
import { breaches } from "./contract.js";
import { defer, eventually, PATIENCE_MS } from "./lifetime.js";

// Each window would start a process for its address bar. This list replaces Playwright's own, so it goes on with
// those of its features that would otherwise call out to the network.
const UNWANTED = [
  "WebUIOmniboxPopup,WebUIOmniboxAimPopup",
  "AimEnabled,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PreconnectToSearch",
];
const args = ["--disable-gpu", "--disable-quic", `--disable-features=${UNWANTED.join()}`];
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args });
after(() => browser.close());

/** Opens an address in a browser that has never seen the page. */
export async function visit(t, address, options = {}) {
  const context = await browser.newContext(options);
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const problems = [];
  const checks = [];

  await page.exposeFunction("reportViolation", (directive) => problems.push(`a violation of ${directive}`));
  await page.addInitScript(() => {
    addEventListener("securitypolicyviolation", (event) => window.reportViolation(event.violatedDirective));
  });
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(address).origin) problems.push(`a request to ${request.url()}`);
  });
  page.on("response", (response) => {
    if (!isCall(response) && !response.ok()) problems.push(`${response.url()} is not served`);
  });
  page.on("requestfinished", (request) => isCall(request) && checks.push(check(request)));
  defer(t, async () => {
    page.removeAllListeners("requestfinished");
    problems.push(...(await Promise.all(checks)).flat());
    await context.close();
    assert.deepEqual([...new Set(problems)], []);
  });

  // It runs as the real one does, until a test moves it on.
  await page.clock.install();
  await page.goto(address);
  return page;
}

/** Serves a project, and opens the view at a path. */
export async function open(t, project, path = "", { flags, ...options } = {}) {
  const server = await project.serve({ flags });
  return visit(t, `${server.address}#/${path}`, options);
}

const isCall = (traffic) => new URL(traffic.url()).pathname.startsWith("/api/");

async function check(request) {
  // The browser forgets a response when the page is reloaded or left.
  const response = await request.response().catch(() => null);
  const text = await response?.text().catch(() => null);
  if (typeof text !== "string") return [];
  const call = { method: request.method(), url: new URL(request.url()), request: request.postDataJSON() };
  return breaches({ ...call, status: response.status(), answer: JSON.parse(text) });
}

/** Saves the wait for a view's next refresh. */
export const hurry = (page) => page.clock.fastForward(3000);

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const link = (scope, name) => scope.getByRole("link", { name, exact: true });
export const region = (scope, name) => scope.getByRole("region", { name, exact: true });
export const control = (scope, name) =>
  scope.getByRole("textbox", { name, exact: true }).or(scope.getByRole("combobox", { name, exact: true }));

/** The lines of the tables in a scope. */
export const lines = (scope) => scope.locator("tbody tr");

/** Waits until a page or an element shows each text or pattern. Any run of white space counts as one space. */
export function shows(scope, ...expected) {
  const element = "goto" in scope ? scope.locator("body") : scope;
  return eventually(async () => {
    const text = (await element.innerText()).replace(/\s+/g, " ");
    for (const it of expected) {
      assert.ok(it instanceof RegExp ? it.test(text) : text.includes(it), `${it} is not in: ${text.slice(0, 3000)}`);
    }
  });
}

/** Waits until so many elements match. */
export function counts(locator, expected) {
  return eventually(async () => assert.equal(await locator.count(), expected, `the number of ${locator}`));
}

/** Waits until an element has the focus. */
export function hasFocus(locator) {
  return counts(locator.and(locator.page().locator(":focus")), 1);
}

/** Opens the form that mends a cause, and gives it the step that removes dollar signs. */
export async function removeDollars(page, action = "Mend and replay") {
  await button(page, action).click();
  await control(page, "Change").selectOption("Replace by a regular expression");
  await control(page, "Pattern").fill("^\\$");
}
