// Requests to the server. Paths are relative, so that it may stand behind a proxy's prefix.

import { settings } from "../settings.js";

const LOST = "The connection to the server was lost.";

export class ServerError extends Error {
  /** @param {string} message @param {number} status Zero if nothing came back. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** On a router, the model that this tab's requests name. */
export const chosen = { model: "" };

/** Tells of "trouble" when a request finds the server gone, locked or closed to this site. */
export const connection = new EventTarget();

/** @param {string} message @param {number} status */
function failure(message, status) {
  if ([0, 401, 403, 502].includes(status)) connection.dispatchEvent(new Event("trouble"));
  return new ServerError(message, status);
}

/** fetch() refuses a relative path if the page's own link holds a login. @param {string} path */
export function urlOf(path) {
  return new URL(path, location.origin + location.pathname);
}

/** Pannier's own 401 has no such header. @param {Response} response */
export function wantsLogin(response) {
  return response.status === 401 && response.headers.has("WWW-Authenticate");
}

/** @param {string} path @param {Json} [body] @param {AbortSignal} [signal] */
export async function send(path, body, signal) {
  // A header holds bytes, and the server reads them as UTF-8.
  const password = String.fromCharCode(...new TextEncoder().encode(settings.password));
  // Not Authorization, where the browser puts the login for a proxy.
  const headers = new Headers(password ? { "x-api-key": password } : {});
  const named = chosen.model ? { model: chosen.model } : {};
  const posted = body ? { method: "POST", body: JSON.stringify({ ...named, ...body }) } : {};
  try {
    return await fetch(urlOf(path), { ...posted, headers, signal, cache: "no-store" });
  } catch (error) {
    if (signal?.aborted) throw error;
    throw new ServerError("The server cannot be reached.", 0);
  }
}

/** @param {string} path @param {Json} [body] @param {AbortSignal} [signal] */
export async function accepted(path, body, signal) {
  const response = await send(path, body, signal).catch((error) => {
    throw error instanceof ServerError ? failure(error.message, 0) : error;
  });
  if (response.ok) return response;
  if (wantsLogin(response)) throw failure("The proxy needs a login.", 401);
  if (response.status === 401) throw failure("The server needs its password.", 401);
  const reply = await response.json().catch(() => ({}));
  const message = reply.detail?.msg ?? reply.error ?? `The server answered ${response.status}.`;
  throw failure(message, response.status);
}

/** @param {string} path @param {Json} [body] @param {AbortSignal} [signal] @returns {Promise<Json>} */
export async function ask(path, body, signal) {
  const response = await accepted(path, body, signal);
  return response.json().catch(() => {
    signal?.throwIfAborted();
    throw failure(LOST, 0);
  });
}

/** The chunks of an OpenAI stream. @param {string} path @param {Json} body @param {AbortSignal} signal */
export async function* chunks(path, body, signal) {
  const streamed = { ...body, stream: true, stream_options: { include_usage: true } };
  const response = await accepted(path, streamed, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (true) {
    const read = await reader?.read().catch(() => signal.throwIfAborted());
    if (!read || read.done) throw failure(LOST, 0);
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new ServerError(chunk.error.message, 503);
      yield chunk;
    }
  }
}
