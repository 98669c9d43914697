// Turning a fix into a rule.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, control, counts, lines, open, region, removeDollars, shows } from "./browser.js";
import { DIRTY, Project, table } from "./project.js";

/** What the clipboard holds, as a person would find out. */
async function pasted(page) {
  await page.evaluate(() => document.body.append(document.createElement("textarea")));
  await page.locator("body > textarea").press("ControlOrMeta+V");
  return page.locator("body > textarea").inputValue();
}

test("the rule that is copied mends tomorrow's records, and their rows show how", async (t) => {
  const project = new Project(t).load(DIRTY);
  const permissions = ["clipboard-write", "clipboard-read"];
  const page = await open(t, project, `causes/${project.row(2).fingerprint}`, { permissions });
  await removeDollars(page);
  await button(page, "Turn into a rule").click();
  await shows(
    region(page, "Rule"),
    "would have changed 4 of 5 stored failures",
    "builtin:rules",
    "amount $7.50 → 7.50",
  );
  await button(page, "Copy the rule").click();
  await shows(page, "It is copied.");
  assert.equal(project.rows("--status", "open").length, 6);

  project.configure(table("orders", { policy: await pasted(page) }));
  project.load(["8,Mill Lane,$5.25"]);
  assert.deepEqual(project.sink(), [{ id: 8, customer: "Mill Lane", amount: 5.25 }]);

  await page.goto(page.url().replace(/#.*/, `#/rows/${project.row(8).id}`));
  await shows(page.getByRole("heading", { level: 1 }), "Repaired");
  await shows(region(page, "What was decided"), "Repair amount $5.25 → 5.25 By builtin:rules");
});

test("a rule is copied without the clipboard's API, and goes when its fix changes", async (t) => {
  const project = new Project(t).load(DIRTY);
  const page = await open(t, project, `causes/${project.row(2).fingerprint}`);
  await page.evaluate(() => delete Navigator.prototype.clipboard);
  await removeDollars(page, "Make a rule");
  await button(page, "Turn into a rule").click();
  await button(page, "Copy the rule").click();
  await shows(page, "It is copied.");
  assert.equal((await pasted(page)).trim(), (await page.locator("pre").textContent()).trim());

  await control(page, "Change").selectOption("Leave as it is");
  await counts(button(page, "Copy the rule"), 0);
  await button(page, "Turn into a rule").click();
  await shows(page, "A rule needs a change to make.");
});

test("a read-only page offers no action but the rule", async (t) => {
  const project = new Project(t).load(DIRTY);
  const page = await open(t, project, `causes/${project.row(2).fingerprint}`, { flags: ["--read-only"] });
  const actions = page.locator("main").getByRole("button");
  await shows(page, "Read-only", "Commonest values");
  assert.deepEqual(await actions.allInnerTexts(), ["Make a rule"]);

  await lines(page).first().getByRole("link").click();
  await region(page, "Record").waitFor();
  assert.deepEqual(await actions.allInnerTexts(), []);

  await page.goBack();
  await removeDollars(page, "Make a rule");
  await button(page, "Turn into a rule").click();
  await shows(page, "would have changed 4 of 5 stored failures");
});
