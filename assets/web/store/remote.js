// Conversations in the server's story slots. A slot's format field says whose it is, and which save.

import { throttled } from "../dom.js";
import { dismiss, messageOf, notify } from "../notices.js";
import { ask, ServerError } from "../server/api.js";
import { status } from "../server/status.js";
import { fromFile, newId, titleOf, toFile } from "./format.js";

/** @typedef {import("./held.js").Held} Held */
/** @typedef {{slot: number, title: string, stamp: string, id: string, kind: string}} Slot */

const SEND_EVERY_MS = 1500;
const CONFLICT = 409;

/** One exchange at a time, since each names the stamp that the last one left. */
let queue = Promise.resolve();

/** @template T @param {() => Promise<T>} work */
function inTurn(work) {
  const result = queue.then(work);
  queue = result.then(nothing, nothing);
  return result;
}

function nothing() {}

/** All of them. The id is empty for a free slot, and for another client's story. @returns {Promise<Slot[]>} */
export async function slots() {
  /** @type {{title: string, format: string}[]} */
  const listed = await ask("api/extra/data/list", { details: true });
  return listed.map(({ title, format }, slot) => {
    const [, kind = "", id = ""] = format.match(/^pannier:(\w+):(.+):\w+$/) ?? [];
    return { slot, title, stamp: format, id, kind };
  });
}

/** @param {number} slot @returns {Promise<Conversation>} */
export async function download(slot) {
  const { data } = await ask("api/extra/data/load", { slot });
  if (!data) throw new Error("That conversation is no longer on the server.");
  const [conversation] = fromFile(JSON.parse(data.data));
  return { ...conversation, server: { slot, stamp: data.format, sent: conversation.updated } };
}

/** @param {Held} held */
export const putOnServer = (held) =>
  inTurn(async () => {
    const all = await slots();
    const same = all.find(({ id }) => id === held.conversation.id);
    if (same) await held.yieldTo(await download(same.slot));
    const free = all.find(({ title, stamp }) => !title && !stamp);
    if (!free) throw new Error(`All ${all.length} slots on the server are taken. Free one first.`);
    await upload(held, free.slot, "");
  });

/** @param {Held} held */
export const removeFromServer = (held) =>
  inTurn(async () => {
    const { server } = held.conversation;
    if (!server) return;
    const clearing = { slot: server.slot, data: "", replaces: server.stamp };
    // What another device has written since is not ours to remove.
    await ask("api/extra/data/save", clearing).catch(unlessConflict);
    held.conversation.server = undefined;
    held.touch();
    await held.save();
  });

/** Sends what is new here, or fetches what is new there. @param {Held} held */
export const synchronise = (held) =>
  inTurn(async () => {
    const { server, updated, id } = held.conversation;
    if (!server || held.reply || !status.keepsStories) return;
    const there = (await slots())[server.slot];
    if (there.id !== id) {
      held.conversation.server = undefined;
      held.touch();
      const text = `“${titleOf(held.conversation)}” is no longer on the server. It is still here.`;
      notify(text, { topic: "server", stays: true });
    } else if (there.stamp === server.stamp) {
      if (updated !== server.sent) await upload(held, server.slot, server.stamp);
    } else if (updated !== server.sent) {
      await held.yieldTo(await download(server.slot));
    } else {
      const newer = await download(server.slot);
      if (held.conversation.updated !== updated || held.reply) return;
      held.replace({ ...newer, draft: held.conversation.draft });
      held.touch();
    }
    dismiss("sending");
  }).catch((error) => {
    if (error instanceof ServerError && error.status === CONFLICT) synchronise(held);
    // The page tells of a server that is away, and sends again when that is back.
    else if (error.status !== 0)
      notify(`The server's copy is behind. ${messageOf(error)}`, SENDING_PROBLEM);
  });

const SENDING_PROBLEM = { topic: "sending", problem: true };

/** @param {Held} held */
export function keepInStep(held) {
  const sendSoon = throttled(() => synchronise(held), SEND_EVERY_MS);
  // At once, since people close the tab when they have their answer.
  held.addEventListener("ended", () => synchronise(held));
  held.addEventListener("saved", () => {
    const { server, updated } = held.conversation;
    if (server && server.sent !== updated) sendSoon();
  });
}

/** @param {Held} held @param {number} slot @param {string} replaces */
async function upload(held, slot, replaces) {
  const { conversation } = held;
  const sent = conversation.updated;
  const stamp = `pannier:${conversation.kind}:${conversation.id}:${newId()}`;
  const title = titleOf(conversation).slice(0, 200);
  const data = JSON.stringify(toFile([conversation]));
  await ask("api/extra/data/save", { slot, title, format: stamp, data, replaces });
  held.conversation.server = { slot, stamp, sent };
  held.touch();
  await held.save();
}

/** @param {unknown} error */
function unlessConflict(error) {
  if (!(error instanceof ServerError && error.status === CONFLICT)) throw error;
}
