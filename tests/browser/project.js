// A scratch project, which is worked on with the command as a user would.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { defer } from "./lifetime.js";

const REMAND = process.env.REMAND_BINARY;

/** The config of a table whose records have an id, a customer and an amount. */
export function table(name, { policy = 'policy = "builtin:standard"', sink } = {}) {
  return `
[tables.${name}]
${policy}

[load.${name}]
format = "csv"
columns = [
  { name = "id", type = "bigint", required = true },
  { name = "customer", type = "text" },
  { name = "amount", type = "decimal(10,2)" },
]
sink = ${sink ?? `{ type = "jsonl", path = "${name}.jsonl" }`}
`;
}

/** Three causes: amounts with a dollar sign, of which the last is also too large; "n/a"; and an open quote. */
export const DIRTY = [
  "2,Harbour Books,$12.00",
  "3,North Dairy,$12.00",
  "4,Quay Cycles,$7.50",
  "5,Quay Cycles,$123456789012.00",
  "6,Mill Lane,n/a",
  '7,"Orchard Press,42.00',
];

export class Project {
  #t;
  #env;
  #dir = mkdtempSync(join(tmpdir(), "remand-page-"));
  #files = 0;

  constructor(t, config = table("orders"), env = {}) {
    this.#t = t;
    this.#env = env;
    defer(t, () => rmSync(this.#dir, { recursive: true }));
    this.configure(config);
  }

  path(name) {
    return join(this.#dir, name);
  }

  configure(config) {
    writeFileSync(this.path("remand.toml"), config);
  }

  /** Runs a command that must succeed, and gives its output. */
  run(...args) {
    return execFileSync(REMAND, args, { ...this.#options(), stdio: "pipe", encoding: "utf8", maxBuffer: Infinity });
  }

  /** Loads a file such as `orders-1.csv`. A good record comes first, or the load would fail as a whole. */
  load(lines, name = "orders") {
    const file = `${name}-${++this.#files}.csv`;
    writeFileSync(this.path(file), ["id,customer,amount", `${-this.#files},Good,1.00`, ...lines, ""].join("\n"));
    this.run("load", name, file);
    return this;
  }

  /** The error rows, in the order of their records' ids. */
  rows(...filters) {
    const rows = jsonLines(this.run("errors", "list", "--json", "--limit", "1000", ...filters));
    return rows.sort((a, b) => parseInt(a.payload) - parseInt(b.payload));
  }

  /** The error row of the record with this id. */
  row(id) {
    return this.rows().find((row) => parseInt(row.payload) === id);
  }

  /** What has reached the sink, but for the good records that `load` adds. */
  sink(name = "orders") {
    const records = jsonLines(readFileSync(this.path(`${name}.jsonl`), "utf8"));
    return records.filter((record) => record.id > 0).sort((a, b) => a.id - b.id);
  }

  /** Starts `remand ui`, and gives the address that it prints. */
  async serve({ flags = [], listen = "127.0.0.1:0", token } = {}) {
    const options = { ...this.#options({ REMAND_UI_TOKEN: token }), stdio: ["ignore", "pipe", "pipe"] };
    const server = spawn(REMAND, ["ui", "--listen", listen, ...flags], options);
    const closed = once(server, "close");
    const stop = () => (server.kill(), closed);
    defer(this.#t, stop);
    let log = "";
    server.stderr.on("data", (text) => (log += text));

    for await (const line of createInterface(server.stdout)) {
      const [address] = /http:\S+/.exec(line) ?? [];
      if (!address) continue;
      const url = new URL(address);
      return { address, origin: url.origin, listen: url.host, token: url.searchParams.get("token"), stop };
    }
    await closed;
    throw new Error(`remand ui printed no address:\n${log}`);
  }

  #options(env) {
    return { cwd: this.#dir, env: { ...process.env, ...this.#env, ...env } };
  }
}

function jsonLines(text) {
  return text.split("\n").flatMap((line) => (line ? JSON.parse(line) : []));
}
