// Reads texts aloud, one after another. The page has one player, so that two never speak at once.

import { complain, dismiss } from "../notices.js";
import { accepted, ServerError } from "../server/api.js";
import { pieces } from "./sentences.js";

// Of OpenAI's "pcm" format.
const SAMPLE_RATE = 24000;
// The next piece is asked for when so little is left, so that a Stop wastes little.
const AHEAD_S = 6;

/** One sentence in another alphabet is no reason to drop the rest. @param {unknown} error */
function skip(error) {
  if (!(error instanceof ServerError && error.status === 400)) throw error;
  complain(error, "speech");
}

class Player extends EventTarget {
  /** The message that is being read, if one is. @type {Message | null} */
  message = null;
  /** @type {AudioContext | undefined} */
  #context;
  #reading = new AbortController();
  #queue = Promise.resolve();
  #openTexts = 0;
  /** @type {Set<AudioBufferSourceNode>} */
  #sounds = new Set();
  #endsAt = 0;

  /** Browsers allow sound only if this is first called during a click. */
  wake() {
    this.#context ??= new AudioContext({ sampleRate: SAMPLE_RATE });
    this.#context.resume();
    return this.#context;
  }

  /** After what is being read of that message, and in place of any other.
   * @param {Message} message @param {string} text */
  say(message, text) {
    if (!text.trim()) return;
    if (this.message !== message) this.stop();
    const [context, { signal }] = [this.wake(), this.#reading];
    dismiss("speech");
    this.#openTexts += 1;
    this.#show(message);
    this.#queue = this.#queue.then(async () => {
      try {
        for (const piece of pieces(text)) await this.#speak(context, piece, signal).catch(skip);
      } catch (error) {
        if (signal.aborted) return;
        complain(error, "speech");
        this.dispatchEvent(new Event("failed"));
        return this.stop();
      }
      if (signal.aborted) return;
      this.#openTexts -= 1;
      this.#endIfDone();
    });
  }

  stop() {
    this.#reading.abort();
    this.#reading = new AbortController();
    for (const sound of this.#sounds) sound.stop();
    this.#sounds.clear();
    [this.#openTexts, this.#endsAt, this.#queue] = [0, 0, Promise.resolve()];
    this.#show(null);
  }

  /** @param {AudioContext} context @param {string} input @param {AbortSignal} signal */
  async #speak(context, input, signal) {
    const waitMs = 1000 * (this.#endsAt - context.currentTime - AHEAD_S);
    if (waitMs > 0) await new Promise((resolve) => setTimeout(resolve, waitMs));
    const body = { input, response_format: "pcm", model: "" };
    const reader = (await accepted("v1/audio/speech", body, signal)).body?.getReader();
    // The network may cut a sample in two.
    let bytes = new Uint8Array();
    while (true) {
      const read = await reader?.read().catch(() => {
        throw new Error("The voice broke off.");
      });
      signal.throwIfAborted();
      if (!read || read.done) return;
      const joined = new Uint8Array(bytes.length + read.value.length);
      joined.set(bytes);
      joined.set(read.value, bytes.length);
      bytes = joined.slice(joined.length & ~1);
      this.#play(context, new Int16Array(joined.buffer, 0, joined.length >> 1));
    }
  }

  /** @param {AudioContext} context @param {Int16Array} samples */
  #play(context, samples) {
    if (!samples.length) return;
    const buffer = context.createBuffer(1, samples.length, SAMPLE_RATE);
    buffer.getChannelData(0).set(Float32Array.from(samples, (sample) => sample / 32768));
    const sound = new AudioBufferSourceNode(context, { buffer });
    sound.connect(context.destination);
    sound.onended = () => this.#sounds.delete(sound) && this.#endIfDone();
    const startsAt = Math.max(this.#endsAt, context.currentTime);
    sound.start(startsAt);
    this.#endsAt = startsAt + buffer.duration;
    this.#sounds.add(sound);
  }

  #endIfDone() {
    if (!this.#openTexts && !this.#sounds.size) this.#show(null);
  }

  /** @param {Message | null} message */
  #show(message) {
    if (this.message === message) return;
    this.message = message;
    this.dispatchEvent(new Event("change"));
  }
}

export const player = new Player();
