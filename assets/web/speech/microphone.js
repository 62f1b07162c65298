// The microphone, and what the server hears in its recordings.

import { ask } from "../server/api.js";

/** By the name of the browser's error. @type {Record<string, string>} */
const REFUSALS = {
  NotAllowedError:
    "The browser does not let this page use the microphone. Allow it beside the address bar.",
  NotFoundError: "No microphone was found.",
  NotReadableError: "The microphone cannot be opened. Another program may be using it.",
};

export async function openMicrophone() {
  if (!navigator.mediaDevices) {
    throw new Error(
      "Browsers allow a microphone only over HTTPS or on localhost. " +
        "Start Pannier with --ssl or --remotetunnel.",
    );
  }
  // Or the page would hear its own voice, and take that for the user's.
  const audio = { echoCancellation: true, noiseSuppression: true, channelCount: 1 };
  return navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
    throw new Error(REFUSALS[error.name] ?? `The microphone cannot be used: ${error.message}`);
  });
}

/** @param {MediaStream} stream */
export function closeMicrophone(stream) {
  for (const track of stream.getTracks()) track.stop();
}

/** Adds what is said in it to the draft, and returns that.
 * @param {import("../store/held.js").Held} held @param {Blob} recording */
export async function dictate(held, recording) {
  const reader = new FileReader();
  await new Promise((resolve) => {
    reader.onloadend = resolve;
    reader.readAsDataURL(new Blob([recording]));
  });
  /** @type {{text: string}} */
  const { text } = await ask("api/extra/transcribe", { audio_data: reader.result, model: "" });
  const { draft } = held.conversation;
  if (text) {
    draft.text += /\S$/.test(draft.text) ? ` ${text}` : text;
    held.touch();
    held.changed();
  }
  return text;
}
