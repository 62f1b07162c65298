// Finds, by loudness, where someone begins and ends speaking.

// Shorter sounds are clicks and coughs.
const LEAST_SPEECH_S = 0.2;
// A pause this long ends the user's turn.
const END_PAUSE_S = 1.1;
// The first sound of a word is quiet, so some time before it is kept.
const LEAD_S = 0.6;
const LONGEST_S = 60;
const QUIETEST_SPEECH = 0.012;
// Speech is so many times louder than the quietest moment of the last seconds.
const OVER_BACKGROUND = 4;
const BACKGROUND_S = 4;

export class Utterances {
  isSpeaking = false;
  #sampleRate;
  #onBegin;
  #onEnd;
  /** @type {Float32Array[]} */
  #blocks = [];
  /** @type {number[]} */
  #levels = [];
  #loudS = 0;
  #quietS = 0;

  /** @param {number} sampleRate @param {() => void} onBegin @param {(wav: Blob) => void} onEnd */
  constructor(sampleRate, onBegin, onEnd) {
    this.#sampleRate = sampleRate;
    this.#onBegin = onBegin;
    this.#onEnd = onEnd;
  }

  /** @param {Float32Array} block */
  hear(block) {
    const blockS = block.length / this.#sampleRate;
    const level = Math.sqrt(block.reduce((sum, x) => sum + x * x, 0) / block.length);
    this.#levels = [...this.#levels.slice(-BACKGROUND_S / blockS), level];
    const isLoud = level > Math.max(QUIETEST_SPEECH, OVER_BACKGROUND * Math.min(...this.#levels));
    this.#loudS = Math.max(0, this.#loudS + (isLoud ? blockS : -blockS / 2));
    this.#quietS = isLoud ? 0 : this.#quietS + blockS;
    this.#blocks.push(block);
    if (!this.isSpeaking) {
      this.#blocks = this.#blocks.slice(-(LEAD_S + LEAST_SPEECH_S) / blockS);
      this.isSpeaking = this.#loudS >= LEAST_SPEECH_S;
      if (this.isSpeaking) this.#onBegin();
    } else if (this.#quietS > END_PAUSE_S || this.#blocks.length * blockS > LONGEST_S) {
      const wav = wavOf(this.#blocks, this.#sampleRate);
      // A speech that is only cut for its length goes on.
      [this.isSpeaking, this.#blocks, this.#loudS] = [this.#quietS <= END_PAUSE_S, [], 0];
      this.#onEnd(wav);
    }
  }
}

/** @param {Float32Array[]} blocks @param {number} sampleRate */
function wavOf(blocks, sampleRate) {
  const samples = blocks.map((x) =>
    Int16Array.from(x, (y) => Math.max(-1, Math.min(1, y)) * 32767),
  );
  const size = samples.reduce((sum, each) => sum + each.byteLength, 0);
  const [words, halves] = [Uint32Array.of.bind(Uint32Array), Uint16Array.of.bind(Uint16Array)];
  const format = [words(16), halves(1, 1), words(sampleRate, 2 * sampleRate), halves(2, 16)];
  return new Blob([
    "RIFF",
    words(36 + size),
    "WAVEfmt ",
    ...format,
    "data",
    words(size),
    ...samples,
  ]);
}
