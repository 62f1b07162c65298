// What the server is doing, and what its model can do.

import { ask, connection, send, urlOf, wantsLogin } from "./api.js";

const CALM_MS = 5000;
const UNSETTLED_MS = 1000;

class Status extends EventTarget {
  /** @type {"connecting" | "ok" | "loading" | "asleep" | "unloaded" | "stalled" | "failed" | "down" | "locked" | "refused" | "login"} */
  state = "connecting";
  /** The server's own words, while the state is "refused". */
  refusal = "";
  model = "";
  /** As a request would name it. */
  modelId = "";
  /** Zero until the server has said. */
  contextTokens = 0;
  sees = false;
  hears = false;
  speaks = false;
  keepsStories = false;
  hasPassword = false;
  hasTools = false;
  /** Whether a request may choose its model. */
  routes = false;
  #timer = 0;
  #round = 0;

  async refresh() {
    clearTimeout(this.#timer);
    const round = ++this.#round;
    const facts = await look().catch(() => ({ state: "down" }));
    if (round !== this.#round) return;
    const before = JSON.stringify(this);
    Object.assign(this, facts);
    if (JSON.stringify(this) !== before) this.dispatchEvent(new Event("change"));
    // Each further look could have the browser ask for the login again.
    if (document.hidden || this.state === "login") return;
    this.#timer = setTimeout(() => this.refresh(), this.state === "ok" ? CALM_MS : UNSETTLED_MS);
  }
}

/** Browsers name the page's site only in a request that is no GET. */
async function refusalOfThisSite() {
  const response = await fetch(urlOf("health"), { method: "OPTIONS" });
  const reply = response.status === 403 ? await response.json().catch(() => ({})) : {};
  return reply.detail?.msg ?? "";
}

async function look() {
  const health = await send("health");
  if (wantsLogin(health)) return { state: "login" };
  const refusal = status.state === "ok" && health.ok ? "" : await refusalOfThisSite();
  if (refusal) return { state: "refused", refusal };
  const { status: state } = await health.json();
  if (state === "loading") return { state };
  const [props, flags] = await Promise.all([ask("props"), ask("api/extra/version")]);
  const isLocked = flags.protected && props.model_path === "koboldcpp/protected-model";
  return {
    state: isLocked ? "locked" : state,
    model:
      isLocked || props.model_path === "inactive"
        ? ""
        : props.model_path.replace(/^koboldcpp\//, ""),
    modelId: props.model_alias,
    contextTokens: props.n_ctx,
    sees: flags.vision,
    hears: flags.transcribe,
    speaks: flags.tts,
    keepsStories: flags.savedata,
    hasPassword: flags.protected,
    hasTools: flags.mcp,
    routes: flags.router,
  };
}

export const status = new Status();

connection.addEventListener("trouble", () => status.state !== "down" && status.refresh());
document.addEventListener("visibilitychange", () => document.hidden || status.refresh());
