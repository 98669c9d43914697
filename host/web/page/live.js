// Keeps a view up to date, and says so when it cannot.

/** @import { Client } from "./api.js" */
import { connect, isOutage } from "./api.js";
import { byId } from "./dom.js";
import { explain, moment } from "./words.js";

const INTERVAL_MS = 3000;
const SLOW_MS = 15_000;

/**
 * Refreshes now, and then a few seconds after each answer. Only the first refresh can fail the call.
 * @param {AbortSignal} signal
 * @param {(api: Client) => Promise<void>} refresh
 * @returns {Promise<() => void>} Refreshes at once, in place of any refresh that is under way.
 */
export async function keepFresh(signal, refresh) {
  await refresh(connect(signal));
  let fresh = Date.now();
  const nextTurn = turns(signal);
  const warn = (/** @type {string} */ why) => sayStale(`${why} What you see is from ${moment(fresh)}.`);

  /** @param {AbortSignal} turn @param {number} delay */
  async function poll(turn, delay) {
    for (await pause(delay); !turn.aborted; await pause(INTERVAL_MS)) {
      const slow = setTimeout(warn, SLOW_MS, "The server is slow to answer.");
      try {
        await refresh(connect(turn));
        fresh = Date.now();
        sayStale("");
      } catch (error) {
        if (!turn.aborted)
          warn(isOutage(error) ? "The connection is lost, and the page keeps trying." : explain(error));
      }
      clearTimeout(slow);
    }
  }

  signal.addEventListener("abort", () => sayStale(""));
  void poll(nextTurn(), INTERVAL_MS);
  return () => void poll(nextTurn(), 0);
}

/** For work in which only the newest counts: each call ends the turn before, and gives the new one's signal. */
export function turns(/** @type {AbortSignal} */ signal) {
  let turn = new AbortController();
  return () => {
    turn.abort();
    turn = new AbortController();
    return AbortSignal.any([signal, turn.signal]);
  };
}

/** Waits so long, and then for as long as the tab is hidden. @param {number} ms */
export async function pause(ms) {
  await new Promise((resolve) => setTimeout(resolve, ms));
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/** @param {string} text */
function sayStale(text) {
  // A screen reader would read the same text out again.
  if (byId("stale").textContent !== text) byId("stale").textContent = text;
}
