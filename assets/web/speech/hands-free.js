// A spoken conversation: what the user says is sent, and the reply sounds as it is written.

import { sendDraft } from "../chat/actions.js";
import { box, button, make } from "../dom.js";
import { complain, dismiss } from "../notices.js";
import { shown } from "../store/format.js";
import { closeMicrophone, dictate, openMicrophone } from "./microphone.js";
import { player } from "./player.js";
import { ends } from "./sentences.js";
import { Utterances } from "./utterances.js";

export class HandsFree {
  #held;
  /** While it is on. @type {AbortController | null} */
  #session = null;
  /** @type {Utterances | undefined} */
  #utterances;
  /** They are written down in the order that they were spoken. */
  #transcripts = Promise.resolve();
  #openTranscripts = 0;
  #hasUnsentWords = false;
  /** The reply to read, and how much of it has gone to the player.
   * @type {{message: Message, version: Version, end: number} | null} */
  #reply = null;
  #button = button("Hands-free", () => (this.#session ? this.stop() : this.#start()), {
    title: "Talk, and hear the replies, without pressing anything",
    ariaPressed: "false",
  });
  #state = make("small", { className: "muted", role: "status" });
  element = box("hands-free", this.#button, this.#state);

  /** @param {import("../store/held.js").Held} held @param {AbortSignal} signal Ends the view. */
  constructor(held, signal) {
    this.#held = held;
    signal.addEventListener("abort", () => this.stop());
  }

  stop() {
    if (!this.#session) return;
    this.#session.abort();
    [this.#session, this.#utterances] = [null, undefined];
    this.#fallSilent();
    this.#draw();
  }

  async #start() {
    this.#session = new AbortController();
    const { signal } = this.#session;
    const context = new AudioContext();
    signal.addEventListener("abort", () => context.close());
    player.wake();
    dismiss("microphone");
    this.#draw();
    try {
      const stream = await openMicrophone();
      if (signal.aborted) return closeMicrophone(stream);
      signal.addEventListener("abort", () => closeMicrophone(stream));
      stream.getTracks()[0]?.addEventListener("ended", () => this.stop(), { signal });
      await context.audioWorklet.addModule(new URL("capture-worklet.js", import.meta.url));
      this.#listen(context, stream, signal);
      this.#readReplies(signal);
    } catch (error) {
      if (signal.aborted) return;
      complain(error, "microphone");
      this.stop();
    }
    this.#draw();
  }

  /** @param {AudioContext} context @param {MediaStream} stream @param {AbortSignal} signal */
  #listen(context, stream, signal) {
    const capture = new AudioWorkletNode(context, "capture", { numberOfOutputs: 0 });
    const utterances = new Utterances(
      context.sampleRate,
      () => this.#fallSilent(),
      (wav) => {
        this.#openTranscripts += 1;
        this.#transcripts = this.#transcripts.then(() => this.#answer(wav, signal));
        this.#draw();
      },
    );
    capture.port.onmessage = ({ data }) => signal.aborted || utterances.hear(data);
    context.createMediaStreamSource(stream).connect(capture);
    this.#utterances = utterances;
  }

  /** @param {Blob} wav @param {AbortSignal} signal */
  async #answer(wav, signal) {
    const text = await dictate(this.#held, wav).catch((error) => complain(error, "microphone"));
    this.#openTranscripts -= 1;
    this.#hasUnsentWords ||= Boolean(text);
    const goesOn = this.#openTranscripts || this.#utterances?.isSpeaking;
    if (this.#hasUnsentWords && !goesOn && !signal.aborted) {
      this.#hasUnsentWords = false;
      // Only now, so that a noise silences the reply but does not cut it short.
      await this.#held.stopReply();
      sendDraft(this.#held);
    }
    this.#draw();
  }

  /** @param {AbortSignal} signal */
  #readReplies(signal) {
    const held = this.#held;
    const begin = () => {
      const message = held.writing;
      player.stop();
      this.#reply = message && {
        message,
        version: shown(message),
        end: shown(message).text.length,
      };
      held.reply?.signal.addEventListener("abort", () => this.#fallSilent(), { signal });
      this.#draw();
    };
    held.addEventListener("began", begin, { signal });
    held.addEventListener("grew", () => this.#readOn(false), { signal });
    held.addEventListener("ended", () => this.#readOn(true), { signal });
    player.addEventListener("change", () => this.#draw(), { signal });
    player.addEventListener("failed", () => this.#fallSilent(), { signal });
  }

  /** @param {boolean} isComplete */
  #readOn(isComplete) {
    if (this.#reply) {
      const { message, version, end } = this.#reply;
      const unread = version.text.slice(end);
      const length = isComplete ? unread.length : ([...ends(unread)].at(-1) ?? 0);
      this.#reply = isComplete ? null : { message, version, end: end + length };
      player.say(message, unread.slice(0, length));
    }
    this.#draw();
  }

  #fallSilent() {
    this.#reply = null;
    player.stop();
    this.#draw();
  }

  #draw() {
    const states = {
      "Opening the microphone…": !this.#utterances,
      "Hearing you…": this.#utterances?.isSpeaking,
      "Writing that down…": this.#openTranscripts,
      "Speaking. Talk to interrupt.": player.message,
      "Waiting for the reply…": this.#reply,
      "Listening.": true,
    };
    const text = (this.#session && Object.entries(states).find(([, holds]) => holds)?.[0]) || "";
    this.#button.ariaPressed = String(Boolean(this.#session));
    if (this.#state.textContent !== text) this.#state.textContent = text;
  }
}
