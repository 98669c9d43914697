// Seeing which tables are in trouble.

import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { button, counts, hasFocus, hurry, lines, link, open, shows, visit } from "./browser.js";
import { DIRTY, Project, table } from "./project.js";

test("the overview has each table and cause, with the worst first", async (t) => {
  const project = new Project(t, table("orders") + table("refunds")).load(DIRTY).load(["8,Mill Lane,none"], "refunds");
  project.run("errors", "dismiss", "--table", "refunds", "--reason", "a test file");
  const page = await open(t, project);

  await shows(page, "6 rows are open, in 1 table.", "9 stands for digits and a for letters");
  const tiles = page.getByRole("navigation", { name: "Tables" }).getByRole("link");
  await shows(tiles.first(), "orders 3 new causes 6 open");
  await shows(tiles.last(), "refunds Settled 0 open");
  await shows(lines(page).first(), "New Invalid value in amount", "Shape $9.9 4 4");
  await shows(lines(page).last(), "Settled", "refunds");
  await counts(page.getByRole("img", { name: /^Up to \d rows? in/ }), 4);

  await tiles.last().click();
  await counts(lines(page), 1);
  assert.match(page.url(), /#\/\?table=refunds$/);
  await page.goBack();
  await counts(lines(page), 4);
  await page.goForward();
  await counts(lines(page), 1);
});

test("a cause that returns moves up, and takes neither the focus nor the selection", async (t) => {
  const project = new Project(t).load(DIRTY);
  project.run("errors", "dismiss", "--cause", project.row(6).fingerprint, "--reason", "once only");
  const page = await open(t, project);
  const returning = lines(page).filter({ hasText: "Shape a/a" });
  await shows(lines(page).last(), "Settled", "n/a");
  await returning.getByRole("link").focus();
  await page.getByText("Shape $9.9").evaluate((node) => getSelection().selectAllChildren(node));

  project.load([10, 11, 12, 13, 14].map((id) => `${id},Mill Lane,n/a`));

  await shows(lines(page).first(), "Returned", "Shape a/a 5 6");
  await shows(page, "1 returned cause");
  await hasFocus(returning.getByRole("link"));
  assert.equal(await page.evaluate(() => getSelection().toString().trim()), "Shape $9.9");
});

test("the next refresh waits for the last, and for the tab to be seen", async (t) => {
  const page = await open(t, new Project(t).load(DIRTY));
  await counts(lines(page), 3);

  // Calls are counted in the page, where none can still be on its way when the count is read.
  await page.evaluate(() => {
    const { fetch } = window;
    window.calls = [];
    window.fetch = (...call) => new Promise((resolve) => window.calls.push(() => resolve(fetch(...call))));
    Object.defineProperty(document, "hidden", { value: true, configurable: true });
  });
  const calls = () => page.evaluate(() => window.calls.length);
  await page.clock.runFor(60_000);
  assert.equal(await calls(), 0);

  await page.evaluate(() => {
    delete document.hidden;
    document.dispatchEvent(new Event("visibilitychange"));
  });
  await page.clock.runFor(60_000);
  assert.equal(await calls(), 1);
  await shows(page.getByRole("alert"), "The server is slow to answer.");
  await page.evaluate(() => window.calls[0]());
  await counts(page.getByText("The server is slow"), 0);
});

test("an empty store says so in every view", async (t) => {
  const page = await open(t, new Project(t));
  await shows(page, "There are no error rows.", "its cause appears here");
  await link(page, "Rows").click();
  await shows(page, "There are no error rows.", "its row appears here");
  await link(page, "Shadow").click();
  await shows(page, "No shadow policy has disagreed.");
  await link(page, "History").click();
  await shows(page, "Nobody has acted on a row yet.");
});

test("a writer that cannot be read is named", async (t) => {
  const project = new Project(t, table("orders") + table("refunds")).load(DIRTY).load(["8,Mill Lane,n/a"], "refunds");
  const files = readdirSync(project.path("errors"), { recursive: true, withFileTypes: true });
  const ofRefunds = files.filter((file) => file.isFile() && file.parentPath.includes("refunds"));
  for (const file of ofRefunds) writeFileSync(`${file.parentPath}/${file.name}`, "damaged ".repeat(1000));

  const page = await open(t, project);
  await shows(page, /The rows of the writer \S*refunds\S* are missing here\./, "6 rows are open");
});

test("the page says when the server is gone, and goes on when it is back", async (t) => {
  const project = new Project(t).load(DIRTY);
  const server = await project.serve();
  const page = await visit(t, server.address);
  await counts(lines(page), 3);

  await server.stop();
  await hurry(page);
  await shows(page.getByRole("alert"), "The connection is lost");
  await counts(lines(page), 3);

  const again = await project.load(["8,Mill Lane,none"]).serve(server);
  await hurry(page);
  await counts(lines(page), 4);
  await counts(page.getByText("The connection is lost"), 0);

  await again.stop();
  await link(page, "History").click();
  await shows(page, "The server cannot be reached.");
  await project.serve(server);
  await button(page, "Try again").click();
  await shows(page, "Nobody has acted on a row yet.");
});
