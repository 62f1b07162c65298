// One message on the page.

import {
  box,
  button,
  copyButton,
  counted,
  fill,
  fitHeight,
  isComposing,
  make,
  rateText,
} from "../dom.js";
import { speakerOf } from "../files/exporting.js";
import { notify } from "../notices.js";
import { status } from "../server/status.js";
import { player } from "../speech/player.js";
import { isEmpty, newId, shown } from "../store/format.js";
import { answer, callChanged, carryOn, edit, flip, regenerate, remove, resend } from "./actions.js";
import { fileView } from "./attachments.js";
import { showMarkdown } from "./markdown.js";
import { callView } from "./tools.js";

export class MessageView {
  #held;
  #message;
  #speaker = make("h2");
  #thought = make("div", { className: "plain" });
  #summary = make("summary");
  #reasoning = make("details", { className: "reasoning" }, this.#summary, this.#thought);
  #attached = box("images");
  #text = box("text");
  #calls = box("calls");
  #callsDrawn = "";
  #marks = box("marks");
  #actions = box("actions");
  #read = button("", () => {
    const wasRead = player.message === this.#message;
    player.stop();
    if (!wasRead) player.say(this.#message, shown(this.#message).text);
  });
  /** What is on the page, so that only a change is drawn. @type {unknown[]} */
  #drawn = [];
  #actionsDrawn = "";
  #isEditing = false;

  /** @param {import("../store/held.js").Held} held @param {Message} message */
  constructor(held, message) {
    this.#held = held;
    this.#message = message;
    const body = box("bubble", this.#reasoning, this.#attached, this.#text, this.#calls);
    const className = `message ${message.role}`;
    this.element = make("article", { className }, this.#speaker, body, this.#marks, this.#actions);
    const { picture } = held.conversation;
    const hasPicture = picture && message.role === "assistant";
    const face = hasPicture && make("img", { className: "picture", src: picture, alt: "" });
    fill(this.#speaker, face, speakerOf(message, held.conversation));
  }

  draw() {
    if (this.#isEditing) return;
    if (this.#message.editing !== undefined) return this.#edit(false);
    const version = shown(this.#message);
    const isWriting = this.#held.writing === this.#message;
    const state = [version, version.text, version.reasoning, isWriting, version.calls?.length];
    if (state.some((part, at) => part !== this.#drawn[at])) this.#drawContent(version, isWriting);
    this.#drawn = state;
    this.#drawCalls(version);
    this.#drawActions();
  }

  /** @param {Version} version @param {boolean} isWriting */
  #drawContent(version, isWriting) {
    const { text, reasoning, images, files = [], figures } = version;
    this.element.ariaBusy = String(isWriting);
    this.#reasoning.hidden = !reasoning;
    this.#summary.textContent = isWriting && !text ? "Thinking…" : "Reasoning";
    this.#thought.textContent = reasoning;
    if (version !== this.#drawn[0]) {
      const pictures = images.map((src) => make("img", { src, alt: "An attached image" }));
      fill(this.#attached, ...pictures, ...files.map((file) => fileView(file)));
    }
    if (text) showMarkdown(this.#text, text, !isWriting);
    else {
      const waiting = status.state === "ok" ? "Reading…" : "Waiting for the model…";
      const empty = isWriting ? waiting : "Nothing arrived.";
      fill(this.#text, !reasoning && isEmpty(version) && box("muted", empty));
    }
    fill(this.#marks, ...(figures && !isWriting ? marksOf(figures) : []));
  }

  /** @param {Version} version */
  #drawCalls(version) {
    const [held, { calls = [] }] = [this.#held, version];
    const canRun = !held.reply && held.conversation.messages.at(-1) === this.#message;
    const state = calls.length ? JSON.stringify([calls, canRun, this.#message.chosen]) : "";
    if (state === this.#callsDrawn) return;
    this.#callsDrawn = state;
    const hadFocus = this.#calls.contains(document.activeElement);
    fill(
      this.#calls,
      ...calls.map((call) => callView(call, canRun, () => callChanged(held, version))),
    );
    if (hadFocus) this.#actions.querySelector("button")?.focus();
  }

  #drawActions() {
    const [held, message] = [this.#held, this.#message];
    const { versions, chosen, role } = message;
    const isLast = held.conversation.messages.at(-1) === message;
    const awaitsReply = role === "user" || Boolean(shown(message).calls?.length);
    const isRead = player.message === message;
    this.#read.textContent = isRead ? "Stop reading" : "Read aloud";
    this.#read.hidden = !(status.speaks && shown(message).text.trim());
    this.#read.classList.toggle("reading", isRead);
    const state = JSON.stringify([versions.length, chosen, isLast, awaitsReply]);
    if (state === this.#actionsDrawn) return;
    this.#actionsDrawn = state;
    const focused = this.#actions.contains(document.activeElement) && document.activeElement;
    fill(
      this.#actions,
      versions.length > 1 &&
        box(
          "versions",
          button("‹", () => flip(held, message, -1), { ariaLabel: "Earlier version" }),
          `${chosen + 1} / ${versions.length}`,
          button("›", () => flip(held, message, 1), { ariaLabel: "Later version" }),
        ),
      copyButton(() => shown(message).text),
      this.#read,
      button("Edit", () => this.#edit(true)),
      role === "assistant" && button("Regenerate", () => regenerate(held, message)),
      !awaitsReply && isLast && button("Continue", () => carryOn(held, message)),
      awaitsReply && isLast && button("Get a reply", () => answer(held)),
      button("Delete", () => remove(held, message)),
    );
    if (focused) this.#focus(focused.textContent);
  }

  /** @param {string | null} label */
  #focus(label) {
    [...this.#actions.querySelectorAll("button")].find((x) => x.textContent === label)?.focus();
  }

  /** @param {boolean} takesFocus */
  #edit(takesFocus) {
    const [held, message] = [this.#held, this.#message];
    const value = message.editing ?? shown(message).text;
    const area = make("textarea", { value, ariaLabel: "The message's text", dir: "auto" });
    const close = () => {
      this.#isEditing = false;
      delete message.editing;
      held.changed("typed");
      this.element.classList.remove("editing");
      [this.#drawn, this.#actionsDrawn] = [[], ""];
      this.draw();
      this.#focus("Edit");
    };
    const save = () => {
      edit(held, message, area.value);
      close();
    };
    const saveAndResend = () => {
      close();
      return resend(held, message, area.value);
    };
    const cancel = () => {
      close();
      if (area.value !== shown(message).text) offerDiscarded(held, message, area.value);
    };
    area.oninput = () => {
      message.editing = area.value;
      held.changed("typed");
      fitHeight(area);
    };
    area.onkeydown = (event) => {
      if (isComposing(event)) return;
      if (event.key === "Escape" && !held.reply) cancel();
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) save();
    };
    this.#isEditing = true;
    // So that a regenerated reply is never written behind an open editor.
    message.editing = value;
    this.element.classList.add("editing");
    fill(this.#text, area);
    fill(
      this.#actions,
      button("Save", save),
      message.role === "user" && button("Save and resend", saveAndResend),
      button("Cancel", cancel),
    );
    this.#reasoning.hidden = true;
    requestAnimationFrame(() => fitHeight(area));
    if (!takesFocus) return;
    held.touch();
    area.focus();
  }
}

/** @param {import("../store/held.js").Held} held @param {Message} message @param {string} text */
function offerDiscarded(held, message, text) {
  const undo = () => {
    const { messages, draft } = held.conversation;
    const isFree = messages.includes(message) && held.writing !== message;
    if (isFree && message.editing === undefined) message.editing = text;
    else draft.text = [draft.text, text].filter(Boolean).join("\n");
    held.changed();
  };
  notify("Discarded the edit.", { topic: newId(), action: ["Undo", undo] });
}

/** @param {ReplyFigures} figures */
function marksOf({ tokens, tokensPerSecond, usedTokens, contextTokens, ...cuts }) {
  const used = `context ${usedTokens.toLocaleString()} of ${contextTokens.toLocaleString()}`;
  const figures = [
    usedTokens && counted(tokens, "token"),
    rateText(tokensPerSecond),
    usedTokens && used,
  ];
  const warnings = [
    cuts.wasPromptCut && "The chat no longer fits the context, so its beginning was not read.",
    cuts.reachedLimit && "The reply was cut off at its length limit. Press Continue for the rest.",
  ];
  return [
    ...warnings.map((text) => text && make("small", { className: "warning" }, text)),
    make("small", {}, figures.filter(Boolean).join(" · ")),
  ];
}
