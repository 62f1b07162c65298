// One message on the page.

import { box, button, copyButton, fill, fitHeight, isComposing, make } from "../dom.js";
import { speakerOf } from "../files/exporting.js";
import { status } from "../server/status.js";
import { shown } from "../store/format.js";
import { answer, carryOn, edit, regenerate, remove } from "./actions.js";
import { markdown } from "./markdown.js";

export class MessageView {
  #held;
  #message;
  #thought = make("div", { className: "plain" });
  #summary = make("summary");
  #reasoning = make("details", { className: "reasoning" }, this.#summary, this.#thought);
  #images = box("images");
  #text = box("text");
  #actions = box("actions");
  /** What is on the page, so that only a change is drawn. @type {unknown[]} */
  #drawn = [];
  #actionsDrawn = "";
  isEditing = false;

  /** @param {import("../store/held.js").Held} held @param {Message} message */
  constructor(held, message) {
    this.#held = held;
    this.#message = message;
    const speaker = make("h2", {}, speakerOf(message, held.conversation));
    const body = box("bubble", this.#reasoning, this.#images, this.#text);
    const className = `message ${message.role}`;
    this.element = make("article", { className }, speaker, body, this.#actions);
  }

  draw() {
    if (this.isEditing) return;
    if (this.#message.editing !== undefined) return this.#edit(false);
    const version = shown(this.#message);
    const isWriting = this.#held.writing === this.#message;
    const state = [version, version.text, version.reasoning, isWriting];
    if (state.some((part, at) => part !== this.#drawn[at])) this.#drawContent(version, isWriting);
    this.#drawn = state;
    this.#drawActions();
  }

  /** @param {Version} version @param {boolean} isWriting */
  #drawContent(version, isWriting) {
    const { text, reasoning, images } = version;
    this.element.ariaBusy = String(isWriting);
    this.#reasoning.hidden = !reasoning;
    this.#summary.textContent = isWriting && !text ? "Thinking…" : "Reasoning";
    this.#thought.textContent = reasoning;
    if (version !== this.#drawn[0]) {
      fill(this.#images, ...images.map((src) => make("img", { src, alt: "An attached image" })));
    }
    if (text) {
      const isPlain = this.#message.role === "user";
      fill(this.#text, isPlain ? box("plain", text) : markdown(text, !isWriting));
    } else {
      const waiting = status.state === "ok" ? "Reading…" : "Waiting for the model…";
      const empty = isWriting ? waiting : "Nothing arrived.";
      fill(this.#text, !reasoning && !images.length && box("muted", empty));
    }
  }

  #drawActions() {
    const [held, message] = [this.#held, this.#message];
    const { versions, chosen, role } = message;
    const isLast = held.conversation.messages.at(-1) === message;
    const state = JSON.stringify([versions.length, chosen, isLast]);
    if (state === this.#actionsDrawn) return;
    this.#actionsDrawn = state;
    /** @param {number} step */
    const flip = (step) => {
      message.chosen = (chosen + step + versions.length) % versions.length;
      held.changed();
    };
    const focused = this.#actions.contains(document.activeElement) && document.activeElement;
    fill(
      this.#actions,
      versions.length > 1 &&
        box(
          "versions",
          button("‹", () => flip(-1), { ariaLabel: "Earlier version" }),
          `${chosen + 1} / ${versions.length}`,
          button("›", () => flip(1), { ariaLabel: "Later version" }),
        ),
      copyButton(() => shown(message).text),
      button("Edit", () => this.#edit(true)),
      role === "assistant" && button("Regenerate", () => regenerate(held, message)),
      role === "assistant" && isLast && button("Continue", () => carryOn(held, message)),
      role === "user" && isLast && button("Get a reply", () => answer(held)),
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
      this.isEditing = false;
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
    const resend = () => {
      save();
      const next = held.conversation.messages[held.conversation.messages.indexOf(message) + 1];
      return next?.role === "assistant" ? regenerate(held, next) : answer(held);
    };
    area.oninput = () => {
      message.editing = area.value;
      held.changed("typed");
      fitHeight(area);
    };
    area.onkeydown = (event) => {
      if (isComposing(event)) return;
      if (event.key === "Escape" && !held.reply) close();
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) save();
    };
    this.isEditing = true;
    this.element.classList.add("editing");
    fill(this.#text, area);
    fill(
      this.#actions,
      button("Save", save),
      message.role === "user" && button("Save and resend", resend),
      button("Cancel", close),
    );
    this.#reasoning.hidden = true;
    requestAnimationFrame(() => fitHeight(area));
    if (takesFocus) area.focus();
  }
}
