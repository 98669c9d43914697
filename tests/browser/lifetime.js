// Waiting for things, and ending them.

import { setTimeout } from "node:timers/promises";

export const PATIENCE_MS = 30_000;

const endings = new WeakMap();

/** Runs `end` after the test. The newest runs first, and all run even if one fails. */
export function defer(t, end) {
  if (!endings.has(t)) {
    endings.set(t, []);
    t.after(async () => {
      const errors = [];
      for (const ending of endings.get(t).reverse()) await (async () => ending())().catch((e) => errors.push(e));
      if (errors.length > 0) throw errors[0];
    });
  }
  endings.get(t).push(end);
}

/** Repeats some assertions until they hold. */
export async function eventually(check) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await setTimeout(50);
    }
  }
}
