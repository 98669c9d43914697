// Mending one record or a whole cause, and replaying it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, control, counts, lines, link, open, region, removeDollars, shows } from "./browser.js";
import { DIRTY, Project } from "./project.js";

const amounts = (project) => project.sink().map(({ id, amount }) => [id, amount]);

async function dollarCause(t) {
  const project = new Project(t).load(DIRTY);
  return { project, page: await open(t, project, `causes/${project.row(2).fingerprint}`) };
}

test("a cause is previewed, and then replayed once for a double click", async (t) => {
  const { project, page } = await dollarCause(t);
  await removeDollars(page);
  await button(page, "Preview").dblclick();
  await shows(page, "3 of 4 rows would go through.", "amount $7.50 → 7.50", "1 row would fail again", "123456789012");
  assert.deepEqual(project.sink(), []);
  assert.equal(project.rows("--status", "open").length, 6);

  await control(page, "Your name").fill("night shift");
  await button(page, "Replay 4 rows").dblclick();
  await shows(page, "3 of 4 rows went through.", "1 row failed again", "Gone through 3");
  assert.deepEqual(amounts(project), [
    [2, 12],
    [3, 12],
    [4, 7.5],
  ]);
  assert.deepEqual(
    project.rows().map((row) => row.replays),
    [1, 1, 1, 1, 0, 0],
  );

  await link(page, "History").click();
  await shows(
    lines(page),
    "night shift",
    "Replayed 4 rows",
    "Replaced ^\\$ with nothing in amount",
    "3 of 4 rows went through.",
  );
});

test("rows that arrive after the preview are left alone", async (t) => {
  const { project, page } = await dollarCause(t);
  await removeDollars(page);
  await button(page, "Preview").click();
  await shows(page, "3 of 4 rows would go through.");

  project.load(["8,Mill Lane,$5.00"]);
  await button(page, "Replay 4 rows").click();
  await shows(page, "3 of 4 rows went through.");
  assert.deepEqual(
    project.sink().map(({ id }) => id),
    [2, 3, 4],
  );
  const { status, replays, edited_payload: correction } = project.row(8);
  assert.deepEqual([status, replays, correction], ["open", 0, null]);
});

test("any change to the form discards its preview", async (t) => {
  const { page } = await dollarCause(t);
  await removeDollars(page);
  const changes = [
    () => control(page, "Replacement").fill("1"),
    () => control(page, "Column").selectOption("customer"),
    () => button(page, "Add a step").click(),
    () => button(page, "Remove this step").last().click(),
  ];
  for (const change of changes) {
    await button(page, "Preview").click();
    await counts(page.getByRole("button", { name: "Replay 4 rows" }), 1);
    await change();
    assert.equal(await page.getByRole("button", { name: "Replay 4 rows" }).count(), 0);
  }

  await control(page, "Pattern").fill("(");
  await button(page, "Preview").click();
  await shows(region(page, "Mend and replay").getByRole("alert"), /regular expression|regex|pattern/i);
});

test("several steps are made in order", async (t) => {
  const project = new Project(t).load(["2,  Mill Lane ,n/a"]);
  const page = await open(t, project, `causes/${project.row(2).fingerprint}`);
  await button(page, "Mend and replay").click();
  await control(page, "Change").selectOption("Make null");
  for (const change of ["Make lower case", "Trim spaces", "Make upper case"]) {
    await button(page, "Add a step").click();
    await control(page, "Column").last().selectOption("customer");
    await control(page, "Change").last().selectOption(change);
  }
  await button(page, "Add a step").click();
  await control(page, "Column").last().selectOption("id");
  await control(page, "Change").last().selectOption("Set to a value");
  await control(page, "Value").fill("20");
  await button(page, "Preview").click();
  await button(page, "Replay 1 row").click();

  await shows(page, "1 row went through.", "Settled");
  assert.deepEqual(project.sink(), [{ id: 20, customer: "MILL LANE", amount: null }]);
});

test("a cause whose rows all fail in another way says that it is gone", async (t) => {
  const project = new Project(t).load(DIRTY);
  const { fingerprint } = project.row(6);
  const page = await open(t, project, `causes/${fingerprint}`);
  await button(page, "Mend and replay").click();
  await control(page, "Change").selectOption("Set to a value");
  await control(page, "Value").fill("1,5");
  await button(page, "Preview").click();
  await button(page, "Replay 1 row anyway").click();

  await shows(page, "No row went through.", "This cause has no rows any more.");
  assert.notEqual(project.row(6).fingerprint, fingerprint);
});

test("one record is mended field by field", async (t) => {
  const project = new Project(t).load(DIRTY);
  const page = await open(t, project, `rows/${project.row(2).id}`);
  await button(page, "Mend and replay").click();
  await button(page, "Preview").click();
  await shows(page, "No row would go through.");

  await control(page, "amount").fill("11.99");
  await page.getByLabel("Make customer null").check();
  await button(page, "Preview").click();
  await button(page, "Replay 1 row").click();

  await shows(page.getByRole("heading", { level: 1 }), "Resolved");
  await shows(region(page, "Record"), "11.99 Corrected from $12.00");
  await shows(region(page, "History"), "Replayed 1 row", "Set amount to 11.99", "Made customer null");
  assert.deepEqual(project.sink(), [{ id: 2, customer: null, amount: 11.99 }]);
  assert.equal(project.row(3).status, "open");
});

test("a correction that failed can be taken back in the same form", async (t) => {
  const project = new Project(t).load(DIRTY);
  const page = await open(t, project, `rows/${project.row(2).id}`);
  await button(page, "Mend and replay").click();
  await control(page, "customer").fill("A slip");
  await button(page, "Preview").click();
  await button(page, "Replay 1 row anyway").click();
  await shows(region(page, "Record"), "A slip Corrected from Harbour Books");

  await control(page, "customer").fill("Harbour Books");
  await control(page, "amount").fill("12");
  await button(page, "Preview").click();
  await button(page, "Replay 1 row").click();
  await shows(page, "1 row went through.");
  assert.deepEqual(project.sink(), [{ id: 2, customer: "Harbour Books", amount: 12 }]);
});

test("a record that does not parse is mended whole", async (t) => {
  const project = new Project(t).load(DIRTY);
  const page = await open(t, project, `rows/${project.row(7).id}`);
  await button(page, "Mend and replay").click();
  assert.equal(await control(page, "Whole record").inputValue(), '7,"Orchard Press,42.00');
  await control(page, "Whole record").fill('7,"Orchard Press",42.00');
  await button(page, "Preview").click();
  await button(page, "Replay 1 row").click();

  await shows(page, "1 row went through.", 'Correction 7,"Orchard Press",42.00');
  assert.deepEqual(project.sink(), [{ id: 7, customer: "Orchard Press", amount: 42 }]);
});
