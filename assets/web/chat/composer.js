// Where the user writes the next message.

import {
  box,
  button,
  checkbox,
  fill,
  fitHeight,
  hasTouchScreen,
  isComposing,
  mainButton,
  make,
} from "../dom.js";
import { scaledDown } from "../files/images.js";
import { dismiss, messageOf, notify } from "../notices.js";
import { status } from "../server/status.js";
import { changeSettings, settings } from "../settings.js";
import { Dictation } from "../speech/dictation.js";
import { HandsFree } from "../speech/hands-free.js";
import { sendDraft } from "./actions.js";
import { attachmentOf, fileView } from "./attachments.js";

// The most that the server can be set to look at.
const LONGEST_SIDE = 2048;

export class Composer {
  #held;
  #area = make("textarea", { rows: 1, placeholder: "Message", ariaLabel: "Message", dir: "auto" });
  #images = box("images");
  #picker = make("input", { type: "file", multiple: true, hidden: true });
  #attach = button("Attach", () => this.#picker.click());
  #send = mainButton("Send", () => this.#sendOrStop(), "Enter");
  #tools = checkbox("Offer the tools to the model", settings.offersTools, (offersTools) =>
    changeSettings({ offersTools }),
  );
  #dictation;
  #handsFree;
  /** @type {unknown[]} */
  #drawn = [];
  /** The names of the files that are being read. @type {string[]} */
  #reading = [];

  /** @param {import("../store/held.js").Held} held @param {AbortSignal} signal Ends the view. */
  constructor(held, signal) {
    this.#held = held;
    this.#dictation = new Dictation(held, signal, () => hasTouchScreen() || this.focus());
    this.#handsFree = new HandsFree(held, signal);
    this.element = box(
      "composer",
      this.#images,
      box("row", this.#area, this.#attach, this.#send),
      box("speech", this.#dictation.element, this.#handsFree.element),
      this.#tools,
      this.#picker,
    );
    this.#area.oninput = () => {
      held.conversation.draft.text = this.#area.value;
      held.touch();
      fitHeight(this.#area);
    };
    this.#area.onkeydown = (event) => {
      // A phone's keyboard has no Shift and Enter, and its Send button is at hand.
      const sends = event.ctrlKey || event.metaKey || !hasTouchScreen();
      if (event.key !== "Enter" || event.shiftKey || isComposing(event) || !sends) return;
      event.preventDefault();
      this.#sendDraft();
    };
    this.#area.onpaste = ({ clipboardData }) => {
      // An office program adds a picture of the text that it copies.
      if (!clipboardData?.types.includes("text/plain")) this.attach(clipboardData?.files ?? []);
    };
    this.#picker.onchange = async () => {
      await this.attach(this.#picker.files ?? []);
      this.#picker.value = "";
    };
  }

  focus() {
    this.#area.focus();
  }

  draw() {
    const { draft } = this.#held.conversation;
    if (this.#area.value !== draft.text) this.#area.value = draft.text;
    fitHeight(this.#area);
    this.#tools.hidden = !status.hasTools;
    this.#dictation.element.hidden = !status.hears;
    this.#handsFree.element.hidden = !(status.hears && status.speaks);
    // The microphone must not stay open with its button gone.
    if (this.#dictation.element.hidden) this.#dictation.finish();
    if (this.#handsFree.element.hidden) this.#handsFree.stop();
    this.#attach.title = `Text, code or a PDF${status.sees ? ", or an image" : ""}`;
    this.#send.textContent = this.#held.reply ? "Stop" : "Send";
    const state = [draft.images, draft.files, this.#reading, status.contextTokens];
    if (state.every((part, at) => part === this.#drawn[at])) return;
    this.#drawn = state;
    fill(
      this.#images,
      ...draft.images.map((src, at) => this.#thumbnail(src, at)),
      ...(draft.files ?? []).map((file) => this.#file(file)),
      ...this.#reading.map((name) => box("file muted", `Reading ${name}…`)),
    );
  }

  /** @param {Iterable<File>} files */
  async attach(files) {
    for (const file of [...files]) {
      const topic = `attach ${file.name}`;
      this.#reading = [...this.#reading, file.name];
      this.draw();
      try {
        await (isImage(file) ? this.#attachImage(file) : this.#attachText(file));
        dismiss(topic);
      } catch (error) {
        notify(`${file.name} was not attached: ${messageOf(error)}.`, { topic, problem: true });
      }
      this.#reading = this.#reading.toSpliced(this.#reading.indexOf(file.name), 1);
      this.draw();
    }
  }

  /** It is stored with the chat and sent at every turn, so a photograph is made smaller first.
   * @param {File} file */
  async #attachImage(file) {
    if (!status.sees) throw new Error("this model cannot see images. It needs --mmproj");
    const uri = await scaledDown(file, LONGEST_SIDE);
    this.#change({ images: [...this.#draft.images, uri] });
  }

  /** @param {File} file */
  async #attachText(file) {
    const attachment = await attachmentOf(file);
    this.#change({ files: [...(this.#draft.files ?? []), attachment] });
  }

  get #draft() {
    return this.#held.conversation.draft;
  }

  /** @param {string} src @param {number} at */
  #thumbnail(src, at) {
    const drop = () => this.#drop({ images: this.#draft.images.toSpliced(at, 1) });
    const image = make("img", { src, alt: "An image to send" });
    return box("thumbnail", image, button("×", drop, { ariaLabel: "Remove the image" }));
  }

  /** @param {Attachment} file */
  #file(file) {
    const drop = () => this.#drop({ files: this.#draft.files?.filter((each) => each !== file) });
    return fileView(
      file,
      button("×", drop, { ariaLabel: `Remove ${file.name}`, className: "quiet" }),
    );
  }

  /** @param {Partial<Version>} changes */
  #drop(changes) {
    this.#change(changes);
    this.#attach.focus();
  }

  /** @param {Partial<Version>} changes */
  #change(changes) {
    Object.assign(this.#draft, changes);
    this.#held.touch();
    this.draw();
  }

  #sendDraft() {
    if (this.#reading.length)
      notify(`${this.#reading[0]} is still being read. Send it after that.`);
    else sendDraft(this.#held);
  }

  #sendOrStop() {
    if (this.#held.reply) this.#held.reply.abort();
    else this.#sendDraft();
    if (!hasTouchScreen()) this.focus();
  }
}

/** An SVG file is code, and a browser makes no bitmap of it. @param {File} file */
export const isImage = ({ type }) => type.startsWith("image/") && type !== "image/svg+xml";
