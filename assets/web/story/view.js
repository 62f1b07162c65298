// A story: its text, and the buttons under it.

import { box, button, checkbox, hasTouchScreen, mainButton, make, throttled } from "../dom.js";
import { changeSettings, settings } from "../settings.js";
import { Alternatives } from "./alternatives.js";
import { Editor } from "./editor.js";
import { canRetry } from "./versions.js";
import { retry, writeOn } from "./writing.js";

const DRAW_EVERY_MS = 40;

/** Each outlives its view, and with it its history. @type {WeakMap<object, Editor>} */
const editors = new WeakMap();

/** @param {import("../store/held.js").Held} held */
function newEditor(held) {
  const { conversation } = held;
  const editor = new Editor(
    (story) => {
      Object.assign(conversation, story);
      held.changed();
    },
    () => writeOn(held),
  );
  editor.load(conversation);
  held.addEventListener("began", () => editor.beginReply());
  held.addEventListener(
    "grew",
    throttled(() => editor.showReply(conversation), DRAW_EVERY_MS),
  );
  held.addEventListener("ended", () => editor.endReply(conversation));
  held.addEventListener("replaced", () => editor.load(conversation));
  // A reply may have begun before the story was first shown.
  if (held.reply) editor.beginReply();
  editors.set(held, editor);
  return editor;
}

export class StoryView {
  #held;
  #editor;
  #alternatives;
  #undo = button("Undo", () => this.#editor.undo());
  #redo = button("Redo", () => this.#editor.redo());
  #retry = button("Retry", () => retry(this.#held));
  #earlier = button("‹", () => this.#flip(-1), { ariaLabel: "Earlier version" });
  #later = button("›", () => this.#flip(1), { ariaLabel: "Later version" });
  #count = make("span");
  #versions = box("versions", this.#earlier, this.#count, this.#later);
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
    const tools = box(
      "row",
      this.#undo,
      this.#redo,
      this.#retry,
      this.#versions,
      switched,
      this.#go,
    );
    const composer = box("composer", this.#alternatives.element, tools);
    // After a click the writer types on. One who came by the keyboard keeps their place.
    composer.onclick = ({ detail, target }) => {
      const isTool = target instanceof Element && target.closest(".row button, .choices button");
      if (detail && isTool && !hasTouchScreen()) this.focus();
    };
    this.element = box("story", editor.view.dom, composer);
    for (const name of ["began", "ended", "edited", "replaced"]) {
      held.addEventListener(name, () => this.draw(), { signal });
    }
    editor.redraw();
  }

  focus() {
    this.#editor.view.focus();
  }

  draw() {
    const { reply, conversation } = this.#held;
    const number = conversation.earlierVersions.length + 1;
    const count = number + conversation.laterVersions.length;
    const focused = document.activeElement;
    this.#go.textContent = reply ? "Stop" : "Continue";
    this.#undo.disabled = Boolean(reply) || !this.#editor.canUndo;
    this.#redo.disabled = Boolean(reply) || !this.#editor.canRedo;
    this.#retry.disabled = Boolean(reply) || !canRetry(conversation);
    this.#retry.title = canRetry(conversation)
      ? "Rewrite the marked part. This version is kept"
      : "This works only while the story ends with the model's text";
    this.#earlier.disabled = this.#later.disabled = Boolean(reply);
    this.#versions.hidden = count < 2;
    this.#count.textContent = `${number} / ${count}`;
    this.#alternatives.element.hidden = !settings.alternatives;
    this.#alternatives.draw();
    const isLost =
      focused instanceof HTMLButtonElement && (focused.disabled || !focused.isConnected);
    if (isLost) this.#go.focus();
  }

  /** @param {number} step */
  #flip(step) {
    this.#editor.flip(this.#held.conversation, step);
  }

  #goOrStop() {
    if (this.#held.reply) this.#held.reply.abort();
    else writeOn(this.#held);
  }
}
