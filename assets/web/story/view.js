// A story: its text, and the buttons under it.

import { box, button, checkbox, throttled } from "../dom.js";
import { changeSettings, settings } from "../settings.js";
import { Alternatives } from "./alternatives.js";
import { Editor } from "./editor.js";
import { writeOn } from "./writing.js";

const DRAW_EVERY_MS = 40;

export class StoryView {
  #held;
  #editor;
  #alternatives;
  #undo = button("Undo", () => this.#editor.undo());
  #redo = button("Redo", () => this.#editor.redo());
  #retry = button("Retry", () => writeOn(this.#held, this.#held.conversation.fresh[0]), {
    title: "Write the marked part anew",
  });
  #go = button("Continue", () => this.#goOrStop(), { className: "primary", title: "Ctrl+Enter" });

  /** @param {import("../store/held.js").Held} held @param {AbortSignal} signal Ends the view. */
  constructor(held, signal) {
    this.#held = held;
    const editor = new Editor(
      (text, fresh) => {
        Object.assign(held.conversation, { text, fresh });
        held.chances = [];
        held.changed();
      },
      () => held.reply || this.#goOrStop(),
    );
    this.#editor = editor;
    this.#alternatives = new Alternatives(held);
    const switched = checkbox("Alternatives", settings.alternatives, (alternatives) => {
      changeSettings({ alternatives });
      this.draw();
    });
    const tools = box("row", this.#undo, this.#redo, this.#retry, switched, this.#go);
    this.element = box(
      "story",
      editor.view.dom,
      box("composer", this.#alternatives.element, tools),
    );
    editor.load(held.conversation);
    if (held.reply) editor.beginReply();
    /** @param {string} name @param {() => void} react */
    const on = (name, react) => held.addEventListener(name, react, { signal });
    on("began", () => editor.beginReply());
    on(
      "grew",
      throttled(() => editor.showReply(held.conversation), DRAW_EVERY_MS),
    );
    on("ended", () => editor.endReply(held.conversation));
    on("replaced", () => editor.load(held.conversation));
    for (const name of ["began", "ended", "edited", "replaced"]) on(name, () => this.draw());
    signal.addEventListener("abort", () => editor.view.destroy());
  }

  focus() {
    this.#editor.view.focus();
  }

  draw() {
    const { reply, conversation } = this.#held;
    const [from, to] = conversation.fresh;
    const focused = document.activeElement;
    this.#go.textContent = reply ? "Stop" : "Continue";
    this.#undo.disabled = Boolean(reply) || !this.#editor.canUndo;
    this.#redo.disabled = Boolean(reply) || !this.#editor.canRedo;
    this.#retry.disabled = Boolean(reply) || from === to || to !== conversation.text.length;
    this.#alternatives.element.hidden = !settings.alternatives;
    this.#alternatives.draw();
    const isLost =
      focused instanceof HTMLButtonElement && (focused.disabled || !focused.isConnected);
    if (isLost) this.#go.focus();
  }

  #goOrStop() {
    if (this.#held.reply) this.#held.reply.abort();
    else writeOn(this.#held, this.#held.conversation.text.length);
  }
}
