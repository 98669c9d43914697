// The calls of openapi.json, from which `../schema.d.ts` is generated.

/** @import * as Api from "../schema.js" */
import { recall } from "./memory.js";

/** A call that failed. Its `status` is the answer's, or 0 if none came. */
export class ApiError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Gets a `refused` event whenever the server wants another token. */
export const gate = new EventTarget();

/** @typedef {ReturnType<typeof connect>} Client */

/** The API, for as long as a signal lasts. After that every call fails, so no late answer is drawn. */
export function connect(/** @type {AbortSignal} */ signal) {
  const escape = encodeURIComponent;
  return {
    /** @type {() => Promise<Api.Session>} */
    session: () => call(signal, "session"),
    /** @type {(selection: Api.Selection, limit?: string) => Promise<Api.Overview>} */
    overview: (selection, limit) => call(signal, `overview${queryString({ ...selection, limit })}`),
    /** @type {(fingerprint: string) => Promise<Api.CauseDetail>} */
    cause: (fingerprint) => call(signal, `causes/${escape(fingerprint)}`),
    /** @type {(selection: Api.Selection, limit: string) => Promise<Api.Rows>} */
    rows: (selection, limit) => call(signal, `rows${queryString({ ...selection, limit })}`),
    /** @type {(id: string) => Promise<Api.RowDetail>} */
    row: (id) => call(signal, `rows/${escape(id)}`),
    /** @type {(limit: string) => Promise<Api.History>} */
    history: (limit) => call(signal, `history${queryString({ limit })}`),
    /** @type {() => Promise<Api.Shadow>} */
    shadow: () => call(signal, "shadow"),
    /** @type {(request: Api.RuleRequest) => Promise<Api.Rule>} */
    rule: (request) => call(signal, "rule", request),
    /** @type {(request: Api.PlanRequest) => Promise<Api.Plan>} */
    plan: (request) => call(signal, "plans", request),
    /** @type {(id: string) => Promise<Api.Plan>} */
    progress: (id) => call(signal, `plans/${escape(id)}`),
    /** @type {(id: string, confirmation: Api.Confirmation) => Promise<Api.Plan>} */
    confirm: (id, confirmation) => call(signal, `plans/${escape(id)}/confirm`, confirmation),
  };
}

/** Whether the server, or a proxy in front of it, could not be reached. @param {unknown} error */
export function isOutage(error) {
  return error instanceof ApiError && [0, 502, 503, 504].includes(error.status);
}

/** @param {unknown} error */
export function isAbsent(error) {
  return error instanceof ApiError && error.status === 404;
}

/** `?name=value`, for the parameters that have a value. @param {Record<string, string | undefined>} parameters */
export function queryString(parameters) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) if (value) query.set(name, value);
  return query.size > 0 ? `?${query}` : "";
}

/** @template Answer @param {AbortSignal} signal @param {string} path @param {object} [body] @returns {Promise<Answer>} */
async function call(signal, path, body) {
  // A header cannot carry every character that someone may paste.
  const token = (recall("token") ?? "").replace(/[^ -~]/g, "?");
  const headers = { Authorization: `Bearer ${token}`, ...(body && { "Content-Type": "application/json" }) };
  const request = { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body), signal };

  const response = await fetch(`api/v1/${path}`, { ...request, cache: "no-store" }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  signal.throwIfAborted();

  if (!response) throw new ApiError(0, "The server cannot be reached.");
  if (response.ok && answer) return answer;
  if (response.status === 401) gate.dispatchEvent(new Event("refused"));
  throw new ApiError(response.status, answer?.error ?? `The server's answer cannot be read (${response.status}).`);
}
