// The token, and records that hold anything at all.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, control, counts, hurry, lines, link, open, region, shows, visit } from "./browser.js";
import { DIRTY, Project, table } from "./project.js";

test("a shared address has no token, asks for it, and then shows its view", async (t) => {
  const server = await new Project(t).load(DIRTY).serve();
  const first = await visit(t, `${server.address}#/rows?search=quay&status=open`);
  await counts(lines(first), 2);
  assert.equal(first.url(), `${server.origin}/#/rows?search=quay&status=open`);

  const page = await visit(t, first.url());
  await shows(page, "Enter the token");
  await page.getByLabel("Token").fill("not → it");
  await button(page, "Continue").click();
  await shows(page, "The server did not accept the last token.");
  await counts(lines(page), 0);

  await page.getByLabel("Token").fill(server.token);
  await button(page, "Continue").click();
  await counts(lines(page), 2);
  assert.equal(page.url(), first.url());
  await page.reload();
  await counts(lines(page), 2);
});

test("a server with a new token is asked for it, and its whole address will do", async (t) => {
  const project = new Project(t).load(DIRTY);
  const old = await project.serve();
  const page = await visit(t, old.address);
  await counts(lines(page), 3);

  await old.stop();
  const server = await project.serve({ listen: old.listen });
  await hurry(page);
  await page.getByLabel("Token").fill(server.address);
  await button(page, "Continue").click();
  await counts(lines(page), 3);
});

test("a record full of markup stays text in every view", async (t) => {
  const markup = "<img src=/x onerror=alert(1)><script>alert(2)</script><marquee style=color:red>&amp;";
  const policy = 'policy = "builtin:standard"\nshadow = "builtin:drop"';
  const project = new Project(t, table("orders", { policy })).load([`2,${markup},${markup}`]);
  const page = await open(t, project);
  const staysText = async (...texts) => {
    await shows(page, "<img src=/x", ...texts);
    assert.equal(await page.locator("main :is(img, script, marquee, [style], [onerror])").count(), 0);
  };

  await staysText("Causes");
  await lines(page).getByRole("link").click();
  await staysText("Commonest values");
  await lines(page).getByRole("link").click();
  await staysText("As it came", markup);
  await button(page, "Mend and replay").click();
  await control(page, "amount").fill(`${markup}!`);
  await button(page, "Preview").click();
  await control(page, "Your name").fill(markup);
  await staysText("No row would go through.");
  await button(page, "Replay 1 row anyway").click();
  await staysText("No row went through.");
  await link(page, "History").click();
  await staysText("This is who did what", "Set amount to <img");
  await link(page, "Shadow").click();
  await staysText("The shadow said");
  await page.getByRole("searchbox").fill(markup);
  await page.keyboard.press("Enter");
  await staysText("1 row is listed.");
  assert.equal(project.row(2).payload, `2,${markup},${markup}`);
});

test("invisible characters are shown, and survive the mending of another field", async (t) => {
  const customer = "  Mill\u202e\u200b\u0007\u00a0Lane\t\r\nEast ";
  const project = new Project(t).load([`2,"${customer}",1\u200b2`]);
  const page = await open(t, project, `rows/${project.row(2).id}`);
  await shows(region(page, "Record"), "··MillU+202EU+200BU+0007U+00A0Lane→CR↵East·", "1U+200B2");
  assert.doesNotMatch(await page.locator("main").textContent(), /[\p{Cc}\p{Cf}]/u);

  await button(page, "Mend and replay").click();
  await control(page, "amount").fill("12");
  await button(page, "Preview").click();
  await button(page, "Replay 1 row").click();
  await shows(page, "1 row went through.");
  assert.deepEqual(project.sink(), [{ id: 2, customer, amount: 12 }]);
});

test("a value of a megabyte comes a part at a time, and is replayed whole", async (t) => {
  const customer = "x".repeat(1_000_000);
  const policy = 'policy = "builtin:standard"\nlimits.payload = "1MiB"';
  const project = new Project(t, table("orders", { policy })).load([`2,${customer},n/a`]);
  const page = await open(t, project, `rows/${project.row(2).id}`);
  await button(page, "Show more (998,000 characters are left)").click();
  await shows(page, "978,000 characters are left");

  await button(page, "Mend and replay").click();
  await control(page, "amount").fill("12");
  await button(page, "Preview").click();
  await button(page, "Replay 1 row").click();
  await shows(page, "1 row went through.");
  assert.ok(project.sink()[0].customer === customer);
});
