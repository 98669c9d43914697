// A PostgreSQL server of a test's own.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { defer } from "./lifetime.js";

/** PostgreSQL refuses to run as root, so root runs it as this user. */
const NOBODY = 65534;

export async function startPostgres(t) {
  const dir = mkdtempSync(join(tmpdir(), "remand-page-postgres-"));
  defer(t, () => rmSync(dir, { recursive: true }));
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  if (user) chownSync(dir, NOBODY, NOBODY);
  const run = (program, ...args) => execFileSync(program, args, { cwd: dir, encoding: "utf8", stdio: "pipe", ...user });

  const port = await freePort();
  run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync");
  run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", `-h 127.0.0.1 -p ${port} -k '' -F`);
  defer(t, () => run("pg_ctl", "stop", "-D", "data", "-m", "immediate"));

  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  return { url, sql: (text) => run("psql", "-XAtq", "-v", "ON_ERROR_STOP=1", url, "-c", text).trimEnd() };
}

async function freePort() {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address();
  await once(listener.close(), "close");
  return port;
}
