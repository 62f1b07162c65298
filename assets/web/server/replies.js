// One reply at a time for each conversation. It goes on while the user looks at another.

import { complain, dismiss } from "../notices.js";
import { chunks } from "./api.js";

/** @typedef {import("../store/held.js").Held} Held */

/**
 * Runs `write`, and tells the conversation's views when it begins and ends.
 * @param {Held} held
 * @param {(signal: AbortSignal) => Promise<void>} write
 * @param {(failed: boolean) => void} tidy
 */
export async function replying(held, write, tidy) {
  if (held.reply) return;
  dismiss("reply");
  const reply = new AbortController();
  held.reply = reply;
  held.tell("began");
  let failed = false;
  try {
    await write(reply.signal);
  } catch (error) {
    failed = !reply.signal.aborted;
    if (failed) complain(error, "reply");
  }
  tidy(failed);
  held.reply = null;
  held.changed("ended");
  await held.save();
}

/**
 * Gives each chunk's choice to `take`, and keeps the conversation's figures up to date.
 * @param {Held} held @param {string} path @param {Json} body @param {AbortSignal} signal
 * @param {(choice: Json) => boolean} take Whether the chunk held a token.
 */
export async function receive(held, path, body, signal, take) {
  let firstAt = 0;
  let tokens = 0;
  for await (const chunk of chunks(path, body, signal)) {
    if (chunk.usage) {
      held.figures.contextTokens = chunk.usage.total_tokens;
      tokens = chunk.usage.completion_tokens;
    } else if (take(chunk.choices[0])) {
      firstAt ||= performance.now();
      tokens += 1;
      held.changed("grew");
    }
    const seconds = (performance.now() - firstAt) / 1000;
    // Tokens come in bunches, so a few of them say nothing of the speed.
    if (tokens > 1 && (seconds > 0.3 || chunk.usage)) {
      held.figures.tokensPerSecond = (tokens - 1) / Math.max(seconds, 0.001);
    }
  }
}
