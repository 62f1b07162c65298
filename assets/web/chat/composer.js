// Where the user writes the next message.

import { box, button, fill, fitHeight, isComposing, mainButton, make } from "../dom.js";
import { notify } from "../notices.js";
import { status } from "../server/status.js";
import { sendDraft } from "./actions.js";

// The most that the server can be set to look at.
const LONGEST_SIDE = 2048;

export class Composer {
  #held;
  #area = make("textarea", { rows: 1, placeholder: "Message", ariaLabel: "Message", dir: "auto" });
  #images = box("images");
  #picker = make("input", { type: "file", accept: "image/*", multiple: true, hidden: true });
  #attach = button("Image", () => this.#picker.click(), { ariaLabel: "Attach an image" });
  #send = mainButton("Send", () => this.#sendOrStop(), "Enter");
  element = box(
    "composer",
    this.#images,
    box("row", this.#area, this.#attach, this.#send),
    this.#picker,
  );
  /** @type {string[]} */
  #drawnImages = [];

  /** @param {import("../store/held.js").Held} held */
  constructor(held) {
    this.#held = held;
    this.#area.oninput = () => {
      held.conversation.draft.text = this.#area.value;
      held.touch();
      fitHeight(this.#area);
    };
    this.#area.onkeydown = (event) => {
      // A phone's keyboard has no Shift and Enter, and its Send button is at hand.
      const sends = event.ctrlKey || event.metaKey || !matchMedia("(pointer: coarse)").matches;
      if (event.key !== "Enter" || event.shiftKey || isComposing(event) || !sends) return;
      event.preventDefault();
      sendDraft(held);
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
    this.#attach.hidden = !status.sees;
    this.#send.textContent = this.#held.reply ? "Stop" : "Send";
    if (draft.images !== this.#drawnImages) {
      fill(this.#images, ...draft.images.map((src, at) => this.#thumbnail(src, at)));
    }
    this.#drawnImages = draft.images;
  }

  /** @param {Iterable<File>} files */
  async attach(files) {
    for (const file of [...files]) {
      const problem = { topic: "image", problem: true };
      if (!status.sees) return notify("This model cannot see images. It needs --mmproj.", problem);
      try {
        const uri = await scaledDown(file);
        this.#setImages([...this.#held.conversation.draft.images, uri]);
      } catch {
        notify(`${file.name} is not an image that this browser can read.`, problem);
      }
    }
  }

  /** @param {string} src @param {number} at */
  #thumbnail(src, at) {
    const drop = () => this.#setImages(this.#held.conversation.draft.images.toSpliced(at, 1));
    const image = make("img", { src, alt: "An image to send" });
    return box("thumbnail", image, button("×", drop, { ariaLabel: "Remove the image" }));
  }

  /** @param {string[]} images */
  #setImages(images) {
    this.#held.conversation.draft.images = images;
    this.#held.touch();
    this.draw();
  }

  #sendOrStop() {
    if (this.#held.reply) this.#held.reply.abort();
    else sendDraft(this.#held);
  }
}

/** It is stored with the chat and sent at every turn, so a photograph is made smaller first.
 * @param {File} file */
async function scaledDown(file) {
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = make("canvas", { width, height });
  const drawing = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  drawing.fillStyle = "white";
  drawing.imageSmoothingQuality = "high";
  drawing.fillRect(0, 0, width, height);
  drawing.drawImage(bitmap, 0, 0, width, height);
  return canvas.toDataURL("image/jpeg", 0.88);
}
