// Going from a cause to its rows, and finding a row by its text.

import assert from "node:assert/strict";
import { test } from "node:test";
import { counts, hasFocus, lines, link, open, region, shows } from "./browser.js";
import { DIRTY, Project, table } from "./project.js";

test("a cause has its values, sources and rows, and a row has its bad field marked", async (t) => {
  const policy = `policy = "builtin:rules"
settings.rules = [{ class = "data", decide = "record", reason = "the vendor is known for this" }]`;
  const project = new Project(t, table("orders", { policy })).load(DIRTY).load(["8,Mill Lane,$12.00"]);
  const page = await open(t, project);
  await lines(page).first().getByRole("link").click();

  await hasFocus(page.getByRole("heading", { name: "Invalid value in amount" }));
  assert.ok(page.url().endsWith(`#/causes/${project.row(2).fingerprint}`));
  await shows(region(page, "Commonest values").getByRole("listitem").first(), "$12.00 3");
  await shows(region(page, "Sources"), "orders-1.csv 4", "orders-2.csv 1");
  await counts(lines(page), 5);

  await link(region(page, "Sources"), "orders-2.csv").click();
  await counts(lines(page), 1);
  await link(page, "orders-2.csv:3").click();
  await shows(region(page, "Record"), "id 8 customer Mill Lane amount At fault $12.00", "8,Mill Lane,$12.00");
  await shows(region(page, "What was decided"), "Decision Record", "the vendor is known for this", "builtin:rules");
  await shows(region(page, "History"), "Nobody has acted on this row.");
  assert.doesNotMatch(await page.locator("main").innerText(), /remand\./);
});

test("rows come a page at a time, each of them once", async (t) => {
  const project = new Project(t).load(Array.from({ length: 70 }, (_, n) => `${n + 1},Mill Lane,n/a`));
  const page = await open(t, project, `causes/${project.row(1).fingerprint}`);
  const listed = () =>
    lines(page)
      .getByRole("link")
      .evaluateAll((links) => links.map((it) => it.hash));

  await counts(lines(page), 50);
  const newest = await listed();
  await link(page, "Older rows").click();
  await counts(lines(page), 20);
  const all = project.rows().map((row) => `#/rows/${row.id}`);
  assert.deepEqual([...newest, ...(await listed())], all.reverse());
  await counts(link(page, "Older rows"), 0);

  await page.goBack();
  await counts(lines(page), 50);
  await lines(page).last().scrollIntoViewIfNeeded();
  const scrolled = await page.evaluate(() => scrollY);
  await lines(page).last().getByRole("link").click();
  await region(page, "Record").waitFor();
  await page.goBack();
  await counts(lines(page), 50);
  assert.ok(scrolled > 0);
  assert.equal(await page.evaluate(() => scrollY), scrolled);
});

test("a search finds any text of a record, and keeps it in the address", async (t) => {
  const page = await open(t, new Project(t).load([...DIRTY, "8,Salt & Pepper #1 ?50%+,n/a"]));
  const search = async (text) => {
    await page.getByRole("searchbox").fill(text);
    await page.keyboard.press("Enter");
  };
  await search("quay CYCLES");
  await shows(page, "2 rows are listed.", "$7.50");

  await search("& Pepper #1 ?50%+");
  await shows(page, "1 row is listed.");
  await page.reload();
  await shows(lines(page), "8,Salt & Pepper");
  assert.equal(await page.getByRole("searchbox").inputValue(), "& Pepper #1 ?50%+");

  await link(page, "Dismissed").click();
  await shows(page, "No row matches.");
});

test("a row says how much of its record is kept", async (t) => {
  const cut = table("orders", { policy: 'policy = "builtin:standard"\nsettings = { keep_bytes = 8 }' });
  const secret = table("patients", { policy: 'policy = "builtin:standard"\nstore_values = false' });
  const project = new Project(t, cut + secret).load(["2,Harbour Books,n/a"]).load(["3,Hidden,unknown"], "patients");
  const [hidden] = project.rows("--table", "patients");
  const page = await open(t, project, `rows/${project.row(2).id}`);
  await shows(region(page, "Record"), "Only the start of this record's 19 bytes is stored.", "amount At fault n/a");

  await page.goto(page.url().replace(/rows\/.*/, `rows/${hidden.id}`));
  await shows(region(page, "Record"), "This record is private");
  await page.getByRole("link", { name: "Invalid value" }).click();
  await shows(page, "Commonest values (withheld) 1");
  assert.doesNotMatch(await page.locator("main").innerText(), /Hidden|unknown/);
});

test("a wrong address gets an explanation", async (t) => {
  const page = await open(t, new Project(t).load(DIRTY), "rows?since=whenever");
  await shows(page.locator("main").getByRole("alert"), "since: expected how long ago");
  for (const path of ["rows/ffffffff", "causes/0123456789abcdef", "nowhere"]) {
    await page.goto(page.url().replace(/#.*/, `#/${path}`));
    await shows(page, "Nothing is here");
    await link(page, "Go to the overview").click();
    await counts(lines(page), 3);
  }
});

test("the failures on which a shadow policy disagrees are listed", async (t) => {
  const policy = `policy = "builtin:standard"
shadow = "builtin:rules"
shadow_settings.rules = [{ value = "n/a", decide = "drop", reason = "no amount" }]`;
  const project = new Project(t, table("orders", { policy })).load(DIRTY);
  const page = await open(t, project, "shadow");

  await shows(region(page, "orders · cast.invalid"), "Failures 1", "The policy said Record", "The shadow said Drop");
  await shows(lines(page), "orders-1.csv:7", "n/a");
  assert.equal(project.row(6).status, "open");
});
