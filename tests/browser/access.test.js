// Working without a mouse, and in a narrow window.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, control, hasFocus, lines, link, open, region, removeDollars, shows } from "./browser.js";
import { DIRTY, Project, table } from "./project.js";

/** Presses Tab until an element has the focus, which must be seen at every stop. */
async function tabTo(target) {
  await target.waitFor();
  for (let stops = 0; stops < 40; stops++) {
    if (await target.evaluate((element) => element === document.activeElement)) return;
    await target.page().keyboard.press("Tab");
    const outline = await target.page().evaluate(() => getComputedStyle(document.activeElement).outlineStyle);
    assert.equal(outline, "solid");
  }
  assert.fail(`Tab does not reach ${target}`);
}

test("a row is found and its cause is mended with the keyboard alone", async (t) => {
  const project = new Project(t).load(DIRTY);
  const page = await open(t, project);
  const { keyboard } = page;
  const press = async (target) => {
    await tabTo(target);
    await keyboard.press("Enter");
  };
  await hasFocus(page.getByRole("heading", { name: "Overview" }));

  await keyboard.type("/n/a\n");
  await hasFocus(page.getByRole("heading", { name: "Search" }));
  await press(link(page, "orders-1.csv:7"));
  await hasFocus(page.getByRole("heading", { name: "orders-1.csv:7" }));
  await press(link(page, "Invalid value in amount"));
  await hasFocus(page.getByRole("heading", { name: "Invalid value in amount" }));

  await press(button(page, "Dismiss"));
  await hasFocus(control(page, "Reason"));
  await keyboard.press("Shift+Tab");
  await press(button(page, "Close"));
  await hasFocus(button(page, "Dismiss"));

  await keyboard.press("Shift+Tab");
  await keyboard.press("Shift+Tab");
  await press(button(page, "Mend and replay"));
  await hasFocus(control(page, "Change"));
  await keyboard.press("ArrowDown");
  await tabTo(control(page, "Value"));
  await keyboard.type("0\n");
  await press(button(page, "Replay 1 row"));
  await hasFocus(page.getByRole("status").filter({ hasText: "1 row went through." }));
  assert.deepEqual(project.sink(), [{ id: 6, customer: "Mill Lane", amount: 0 }]);
});

for (const width of [380, 820]) {
  test(`every view fits a window of ${width} pixels`, async (t) => {
    const name = "orders_of_the_northern_and_western_regions";
    const policy = 'policy = "builtin:standard"\nshadow = "builtin:drop"';
    const long = `8,${"W".repeat(3000)},$${"9".repeat(300)}.00`;
    const project = new Project(t, table(name, { policy })).load([...DIRTY, long], name);
    const page = await open(t, project, "", { viewport: { width, height: 700 }, colorScheme: "dark" });
    const fits = async (text) => {
      await shows(page, text);
      // A card clips what overflows it, so the page's own width does not tell.
      const outside = await page.evaluate(() =>
        [...document.querySelectorAll("body *")]
          .filter((element) => element.getBoundingClientRect().right > document.documentElement.clientWidth)
          .map((element) => element.outerHTML.slice(0, 80)),
      );
      assert.deepEqual(outside, []);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
    };

    await fits("Causes");
    await lines(page).first().getByRole("link").click();
    await removeDollars(page);
    await button(page, "Preview").click();
    await button(page, "Turn into a rule").click();
    await shows(page, "Copy the rule");
    await fits("would go through.");
    await page.getByRole("button", { name: /^Replay \d rows/ }).click();
    await fits("went through.");
    await link(page, "Rows").click();
    await fits("7 rows are listed.");
    await lines(region(page, "Rows")).first().getByRole("link").click();
    await button(page, "Mend and replay").click();
    await fits("Correct the fields");
    await link(page, "Shadow").click();
    await fits("The shadow said");
    await link(page, "History").click();
    await fits("This is who did what");
  });
}
