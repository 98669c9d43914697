// The page against PostgreSQL: as the sink, and as the fleet's table.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, control, hurry, lines, link, open, region, shows } from "./browser.js";
import { startPostgres } from "./postgres.js";
import { DIRTY, Project, table } from "./project.js";

test("a preview asks the real sink, and warns of the rows that it would replace", async (t) => {
  const { url, sql } = await startPostgres(t);
  sql(`CREATE TABLE customers (name text PRIMARY KEY);
       CREATE TABLE orders (id bigint PRIMARY KEY, customer text REFERENCES customers, amount numeric(10,2));
       INSERT INTO customers VALUES ('Good')`);
  const sink = '{ type = "postgres", url_env = "SINK", table = "orders", key = ["id"] }';
  const project = new Project(t, table("orders", { sink }), { SINK: url });
  project.load(["2,Mill Lane,2.00", "3,Mill Lane,3.00", "4,Quay Cycles,4.00"]);
  sql("INSERT INTO customers VALUES ('Mill Lane'); INSERT INTO orders VALUES (3, 'Good', 30)");
  const orders = () => sql("SELECT id, amount FROM orders WHERE id > 0 ORDER BY id").split("\n");

  const page = await open(t, project);
  await link(page, "Missing parent in customer").click();
  await shows(region(page, "Commonest values"), "Mill Lane 2", "Quay Cycles 1");
  await button(page, "Mend and replay").click();
  await button(page, "Preview").click();
  await shows(page, "2 of 3 rows would go through.", "1 × Missing parent", "In the sink, 1 row would be replaced.");
  assert.deepEqual(orders(), ["3|30.00"]);

  await button(page, "Replay 3 rows").click();
  await shows(page, "2 of 3 rows went through.");
  assert.deepEqual(orders(), ["2|2.00", "3|3.00"]);
});

test("in a fleet, an action is asked for and waits for its worker", async (t) => {
  const { url } = await startPostgres(t);
  const config = `[store]\nforward.url_env = "FLEET"\n${table("orders")}`;
  const worker = new Project(t, config, { FLEET: url }).load(DIRTY);
  const desk = new Project(t, config, { FLEET: url });

  const page = await open(t, desk, "", { flags: ["--fleet"] });
  await shows(page, "Fleet", "6 rows are open");
  await lines(page).first().getByRole("link").click();
  await button(page, "Dismiss").click();
  await control(page, "Reason").fill("the vendor will resend");
  await button(page, "Preview").click();
  await button(page, "Dismiss 4 rows").click();
  await shows(page, "workers have been asked. You may leave this page");
  await link(page, "History").click();
  await shows(page, "No worker has seen to 4 rows yet.");
  assert.equal(worker.row(2).status, "open");

  worker.load([]);
  await hurry(page);
  await shows(page, "4 rows were dismissed.");
  assert.equal(worker.rows("--status", "dismissed").length, 4);
});
