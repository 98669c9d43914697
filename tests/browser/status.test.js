// Dismissing rows, taking that back, and sending waiting rows now.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, control, counts, hurry, lines, link, open, region, shows } from "./browser.js";
import { DIRTY, Project, table } from "./project.js";

const statuses = (project) => project.rows().map((row) => row.status);

test("a cause is dismissed with a reason and reopened, and the history has both", async (t) => {
  const project = new Project(t).load(DIRTY);
  const page = await open(t, project, `causes/${project.row(2).fingerprint}`);
  await button(page, "Dismiss").click();
  await control(page, "Reason").fill("the vendor will resend");
  await button(page, "Preview").click();
  await shows(page, "4 rows would be dismissed.");
  await control(page, "Your name").fill("night shift");
  await button(page, "Dismiss 4 rows").click();
  await shows(page, "4 rows were dismissed.", "Settled");
  assert.deepEqual(statuses(project), ["dismissed", "dismissed", "dismissed", "dismissed", "open", "open"]);
  assert.equal(project.row(2).note, "the vendor will resend");

  await page.reload();
  await button(page, "Reopen").click();
  assert.equal(await control(page, "Your name").inputValue(), "night shift");
  await button(page, "Reopen 4 rows").click();
  await shows(page, "4 rows were reopened.", "Open 4");
  assert.deepEqual(statuses(project), Array(6).fill("open"));

  project.run("errors", "dismiss", "--code", "parse.*", "--reason", "from a shell");
  await link(page, "History").click();
  await counts(lines(page), 3);
  await shows(
    page,
    /from a shell.*night shift.* Reopened 4 rows.*night shift.* Dismissed 4 rows.*the vendor will resend/,
  );
});

test("one row is dismissed alone", async (t) => {
  const project = new Project(t).load(DIRTY);
  const page = await open(t, project, `rows/${project.row(3).id}`);
  await button(page, "Dismiss").click();
  await control(page, "Reason").fill("a duplicate");
  await button(page, "Preview").click();
  await button(page, "Dismiss 1 row").click();

  await shows(region(page, "History"), "Dismissed 1 row Reason: a duplicate");
  assert.deepEqual(statuses(project), ["open", "dismissed", "open", "open", "open", "open"]);
  assert.deepEqual(await page.getByRole("group", { name: "Actions" }).getByRole("button").allInnerTexts(), ["Reopen"]);
});

test("waiting rows are sent now", async (t) => {
  const policy = `policy = "builtin:rules"
settings.rules = [{ code = "cast.*", decide = "retry", backoff = "1h" }]
retry = { park = true, max_delay = "1h", max_elapsed = "1 day" }`;
  const config = table("orders", { policy });
  const project = new Project(t, config).load(["2,Mill Lane,n/a", "3,Quay Cycles,n/a"]);
  project.configure(config.replace('format = "csv"', 'format = "csv"\nnull = ["n/a"]'));
  project.run("replay", "orders", "--due");
  assert.deepEqual(statuses(project), ["waiting", "waiting"]);

  const page = await open(t, project, `rows/${project.row(2).id}`);
  await shows(region(page, "What was decided"), /Next attempt in \d+ minutes/);
  await link(page, "Invalid value in amount").click();
  await shows(page, "Waiting 2");
  await button(page, "Send now").click();
  await button(page, "Send 2 rows now").click();
  await shows(page, "2 rows were made due.");

  project.run("replay", "orders", "--due");
  assert.deepEqual(
    project.sink().map(({ id }) => id),
    [2, 3],
  );
  await hurry(page);
  await shows(page, "Gone through 2");
});
