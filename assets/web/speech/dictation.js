// The microphone button: it records until it is pressed again, and then writes into the draft.

import { button } from "../dom.js";
import { complain, dismiss, messageOf, notify } from "../notices.js";
import { closeMicrophone, dictate, openMicrophone } from "./microphone.js";

const LABELS = { idle: "Dictate", opening: "Dictate", recording: "Done", writing: "Writing…" };

export class Dictation {
  #held;
  #signal;
  #afterwards;
  /** @type {keyof typeof LABELS} */
  #state = "idle";
  /** @type {MediaRecorder | undefined} */
  #recorder;
  element = button("", () => (this.#state === "idle" ? this.#record() : this.finish()), {
    className: "microphone",
    title: "Speak into the microphone instead of typing",
  });

  /** @param {import("../store/held.js").Held} held @param {AbortSignal} signal Ends the view.
   * @param {() => void} afterwards */
  constructor(held, signal, afterwards) {
    this.#held = held;
    this.#signal = signal;
    this.#afterwards = afterwards;
    // What was said still goes into that chat's draft.
    signal.addEventListener("abort", () => this.finish());
    this.#show("idle");
  }

  finish() {
    if (this.#state === "recording") this.#recorder?.stop();
  }

  async #record() {
    this.#show("opening");
    dismiss("microphone");
    try {
      const stream = await openMicrophone();
      if (this.#signal.aborted) return closeMicrophone(stream);
      this.#recorder = new MediaRecorder(stream, { audioBitsPerSecond: 32000 });
      // It also comes when the microphone is unplugged.
      this.#recorder.ondataavailable = ({ data }) => {
        closeMicrophone(stream);
        this.#write(data);
      };
      this.#recorder.start();
      this.#show("recording");
    } catch (error) {
      complain(error, "microphone");
      this.#show("idle");
    }
  }

  /** @param {Blob} recording */
  async #write(recording) {
    const topic = "microphone";
    this.#show("writing");
    try {
      if (recording.size && (await dictate(this.#held, recording))) this.#afterwards();
      else notify("No speech was heard.", { topic });
    } catch (error) {
      const again = () => this.#write(recording);
      notify(`The recording was not written down. ${messageOf(error)}`, {
        topic,
        problem: true,
        action: ["Try again", again],
      });
    }
    this.#show("idle");
  }

  /** @param {keyof typeof LABELS} state */
  #show(state) {
    this.#state = state;
    this.element.textContent = LABELS[state];
    this.element.classList.toggle("recording", state === "recording");
    this.element.ariaBusy = String(state === "writing");
  }
}
