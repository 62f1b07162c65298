// A story: its text, and the buttons under it.

import { box, button, checkbox, mainButton, throttled } from "../dom.js";
import { changeSettings, settings } from "../settings.js";
import { Alternatives } from "./alternatives.js";
import { Editor } from "./editor.js";
import { writeOn } from "./writing.js";

const DRAW_EVERY_MS = 40;

/** Each outlives its view, and with it its history. @type {WeakMap<object, Editor>} */
const editors = new WeakMap();

/** @param {import("../store/held.js").Held} held */
function newEditor(held) {
  const editor = new Editor(
    (text, fresh) => {
      Object.assign(held.conversation, { text, fresh, replaced: "" });
      held.chances = [];
      held.changed();
    },
    () => writeOn(held, held.conversation.text.length),
  );
  editor.load(held.conversation);
  held.addEventListener("began", () => editor.beginReply());
  held.addEventListener(
    "grew",
    throttled(() => editor.showReply(held.conversation), DRAW_EVERY_MS),
  );
  held.addEventListener("ended", () => editor.endReply(held.conversation));
  held.addEventListener("replaced", () => editor.load(held.conversation));
  editors.set(held, editor);
  return editor;
}

export class StoryView {
  #held;
  #editor;
  #alternatives;
  #undo = button("Undo", () => this.#editor.undo());
  #redo = button("Redo", () => this.#editor.redo());
  #retry = button("Retry", () => writeOn(this.#held, this.#held.conversation.fresh[0]), {
    title: "Write the marked part anew",
  });
  #go = mainButton("Continue", () => this.#goOrStop(), "Ctrl+Enter");

  /** @param {import("../store/held.js").Held} held @param {AbortSignal} signal Ends the view. */
  constructor(held, signal) {
    this.#held = held;
    const editor = editors.get(held) ?? newEditor(held);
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
    for (const name of ["began", "ended", "edited", "replaced"]) {
      held.addEventListener(name, () => this.draw(), { signal });
    }
    editor.view.dispatch({ scrollIntoView: true });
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
