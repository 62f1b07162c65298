// The conversation's title, the model's figures, and what is wrong with the server.

import { showMenu } from "./dialogs/manage.js";
import { showNotes } from "./dialogs/notes.js";
import { box, button, fill, make, rateText } from "./dom.js";
import { picker } from "./model-picker.js";
import { dismiss } from "./notices.js";
import { send } from "./server/api.js";
import { status } from "./server/status.js";
import { changeSettings, settings } from "./settings.js";
import { titleOf } from "./store/format.js";
import { library } from "./store/library.js";

const STATES = {
  connecting: "",
  ok: "",
  loading: "The model is loading. You can write already: your message will wait for it.",
  asleep: "The model is asleep. Your next message wakes it, which takes a moment.",
  unloaded: "The server has no model loaded. What you write is kept.",
  stalled: "The model has stopped answering. The server is about to restart it.",
  failed: "The server cannot load its model. Your next message tries again, and shows why.",
  down: "The server cannot be reached. Start Pannier again. What you write is kept.",
  login: "The proxy needs a login. Reload the page to give it. What you write is kept.",
};

const title = make("input", {
  className: "title",
  ariaLabel: "Title",
  dir: "auto",
  maxLength: 200,
});
const model = make("span", { className: "model" });
const speed = make("span");
const meter = make("meter", { ariaLabel: "Context in use" });
const context = make("span");

export const drawer = button("☰", () => {}, {
  className: "drawer quiet",
  ariaLabel: "Conversations",
});
/** Tells that it is "vacated" when its form goes with the keyboard's focus. */
export const banner = make("div", { className: "banner", role: "status", hidden: true });
export const header = make(
  "header",
  {},
  drawer,
  title,
  box("figures", picker, model, speed, box("context", meter, context)),
  button("Notes", () => showNotes(library.current), {
    title: "System prompt or memory, author's note and world info",
  }),
  button("More", showMenu),
);

export function drawHeader() {
  const { conversation, figures } = library.current;
  title.placeholder = titleOf({ ...conversation, title: "" });
  if (title.value.trim() !== conversation.title) title.value = conversation.title;
  document.title = `${titleOf(conversation)} · Pannier`;
  model.textContent = model.title = status.routes ? "" : status.model;
  speed.textContent = rateText(figures.tokensPerSecond);
  const [used, whole] = [figures.usedTokens, status.contextTokens];
  Object.assign(meter, { max: whole || 1, value: used, hidden: !used || !whole });
  const share = used ? `${used.toLocaleString()} of ` : "Context of ";
  context.textContent = whole ? `${share}${whole.toLocaleString()} tokens` : "";
}

function drawBanner() {
  if (banner.dataset.state === status.state) return;
  const wasCutOff = ["locked", "down", "refused", "login"].includes(banner.dataset.state ?? "");
  if (wasCutOff && status.state === "ok") dismiss("reply");
  banner.dataset.state = status.state;
  const content = status.state === "locked" ? passwordForm() : stateText();
  const hadFocus = banner.contains(document.activeElement);
  fill(banner, content);
  banner.hidden = !content;
  if (hadFocus) banner.dispatchEvent(new Event("vacated"));
}

function stateText() {
  if (status.state === "unloaded" && status.routes) return "Choose a model at the top to begin.";
  if (status.state === "refused") return status.refusal;
  return status.state === "locked" ? "" : STATES[status.state];
}

function passwordForm() {
  const input = make("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
  });
  const text = make("span", {}, "This server needs its password.");
  const form = make(
    "form",
    { className: "row" },
    make("label", { className: "row" }, text, input),
    make("button", { className: "primary" }, "Unlock"),
  );
  if (settings.password) text.textContent = "The server's password has changed.";
  form.onsubmit = async (event) => {
    event.preventDefault();
    changeSettings({ password: input.value.trim() });
    await status.refresh();
    // The status routes refuse nobody, so only this puts the try in the server's log.
    if (status.state === "locked") await send("api/extra/tokencount", {}).catch(() => null);
    text.textContent = "That is not the password.";
    if (form.isConnected) input.select();
  };
  return form;
}

title.oninput = () => {
  library.current.conversation.title = title.value.trim();
  library.current.changed();
};
status.addEventListener("change", () => {
  drawBanner();
  drawHeader();
});
