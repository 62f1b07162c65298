// Keeps the browser's storage and the server's in step. The browser has a copy of all that the server
// has, so the list, the search and the exports need look only there.

import { counted, throttled } from "../dom.js";
import { dismiss, messageOf, notify } from "../notices.js";
import { ServerError } from "../server/api.js";
import { status } from "../server/status.js";
import { settings } from "../settings.js";
import * as database from "./database.js";
import { newId } from "./format.js";
import { anyHeld, heldAlready, heldById, saveAll } from "./in-use.js";
import { changesToTake, differs, digestsOf } from "./merging.js";
import * as remote from "./remote.js";

/** @typedef {import("./held.js").Held} Held */
/** @typedef {Summary & {link?: Link}} Here */

const SEND_EVERY_MS = 1500;
const REMEMBERED_SAVES = 8;
const MOST_PASSES = 4;

/** One exchange at a time, since each names the revision that the last one left.
 * @type {Promise<unknown>} */
let queue = Promise.resolve();
/** A pass that has not begun yet will do for whoever asks now. @type {Promise<boolean> | null} */
let waiting = null;

/** @template T @param {() => Promise<T>} work */
function inTurn(work) {
  const result = queue.then(work);
  queue = result.catch(() => {});
  return result;
}

/** Whether the browser now has all that the server has. */
export function synchronise() {
  waiting ??= inTurn(async () => {
    waiting = null;
    if (!status.keepsStories) return true;
    try {
      const faults = await reconcileAll();
      if (faults.length) complainOf(faults);
      else dismiss("sync");
      return !faults.length;
    } catch (error) {
      // The banner tells of a server that is away or locked, and its return begins another pass.
      if (!isCutOff(error)) complainOf([messageOf(error)]);
      return false;
    }
  });
  return waiting;
}

/** @param {unknown} error */
const isCutOff = (error) =>
  error instanceof ServerError && [0, 401, 403, 502].includes(error.status);

/** @param {unknown} error */
const isConflict = (error) => error instanceof ServerError && error.status === remote.CONFLICT;

/** @param {string[]} faults */
function complainOf([first, ...others]) {
  const more = others.length ? ` This also affects ${counted(others.length, "other")}.` : "";
  notify(`Not in sync with the server. ${first}${more}`, { topic: "sync", problem: true });
}

/** @param {string} [only] @returns {Promise<string[]>} What went wrong. */
async function reconcileAll(only, passes = MOST_PASSES) {
  await saveAll();
  // Ours first: a link that is newer than the server's list would look like one that it has lost.
  const here = new Map((await database.summaries()).map((summary) => [summary.id, summary]));
  const there = await remote.list();
  /** @type {string[]} */
  const faults = [];
  let isSettled = true;
  for (const id of only ? [only] : new Set([...here.keys(), ...there.keys()])) {
    try {
      if ((await reconcile(id, here.get(id), there.get(id))) === AGAIN) isSettled = false;
    } catch (error) {
      if (isCutOff(error)) throw error;
      const cause = error instanceof DOMException ? database.storageFault(error) : messageOf(error);
      if (isConflict(error) && passes > 1) isSettled = false;
      else faults.push(`“${(here.get(id) ?? there.get(id))?.title}”: ${cause}`);
    }
  }
  return isSettled || passes === 1 ? faults : reconcileAll(only, passes - 1);
}

const AGAIN = Symbol("There is more to do for it");

/** The save that both sides have, if the server's is one. @param {Link | undefined} link @param {remote.Listed} there */
const agreedOn = (link, there) =>
  link && [link, ...link.sent].find(({ revision }) => revision === there.revision);

/** @param {string} id @param {Here} [here] @param {remote.Listed} [there] */
async function reconcile(id, here, there) {
  if (there?.state !== "kept") return here && reconcileAbsent(here, there);
  const agreed = agreedOn(here?.link, there);
  if (!(here && agreed)) return fetchAndMerge(id, here);
  if (agreed !== here.link) await advance(id, here.link, agreed);
  if (differs(here.digests, agreed.digests)) await send(id, there.revision);
}

/** @param {Here} here @param {remote.Listed} [there] */
async function reconcileAbsent({ id, link, ...here }, there) {
  if (!(link ? link.isWanted : settings.keepsAllOnServer && !here.isBlank)) return;
  if (!link?.revision) return send(id, there?.revision ?? "");
  if (there?.state === "deleted") {
    const hasGrown = differs(here.digests, link.digests) || heldAlready(id)?.isBusy;
    return hasGrown ? send(id, there.revision) : database.erase(id, here.revision);
  }
  const off = there && { ...database.newLink(id), isWanted: false };
  await database.changeLink(id, (now) => (now?.revision === link.revision ? off : now));
  // Such as a server with another file, which the switch fills at once.
  if (!there && settings.keepsAllOnServer) return AGAIN;
  const text = `“${here.title}” is no longer on the server. It is still in this browser.`;
  notify(text, { topic: "server", stays: true });
}

/** Unless another tab has moved it on. @param {string} id @param {Link | undefined} from @param {ServerCopy} to */
const advance = (id, from, { revision, digests }) =>
  database.changeLink(id, (now) =>
    now && now.revision === from?.revision ? { ...now, isWanted: true, revision, digests } : now,
  );

/** @param {string} id @param {string} replaces */
async function send(id, replaces) {
  const found = await database.read(id);
  if (!found) return;
  const copy = { revision: newId(), digests: found.summary.digests };
  /** @type {Link | undefined} */
  let before;
  await database.changeLink(id, (link = database.newLink(id)) => {
    before = link;
    // Tries that fail must not push out one whose answer was lost.
    const same = link.sent.at(-1);
    const isRepeated =
      same && same.revision !== link.revision && !differs(copy.digests, same.digests);
    if (isRepeated && same.revision !== replaces) copy.revision = same.revision;
    else link.sent = [...link.sent, copy].slice(-REMEMBERED_SAVES);
    return link;
  });
  if (!before?.isWanted) return;
  await remote.upload(found.conversation, copy.revision, replaces);
  await advance(id, before, copy);
}

/** @param {string} id @param {Here} [here] */
async function fetchAndMerge(id, here) {
  const theirs = await remote.download(id);
  const found = await database.read(id);
  if (!theirs || found?.summary.revision !== here?.revision) return AGAIN;
  // Another tab of this browser may have sent it just now.
  const known = await database.readLink(id);
  if (found && known && [known, ...known.sent].some((x) => x.revision === theirs.revision))
    return AGAIN;
  const digests = digestsOf(theirs.conversation);
  const link = { ...database.newLink(id), revision: theirs.revision, digests };
  if (!found) return (await database.write([theirs.conversation], "", link)) ? undefined : AGAIN;
  const { conversation, summary } = found;
  const { draft } = conversation;
  const changes = changesToTake(here?.link?.digests ?? {}, conversation, {
    ...theirs.conversation,
    draft,
  });
  if (changes) await database.write([{ ...conversation, ...changes }], summary.revision, link);
  else
    await database.write([theirs.conversation], await (await heldById(id))?.yieldToDevice(), link);
  return AGAIN;
}

/** @param {Held} held */
export const putOnServer = (held) =>
  inTurn(async () => {
    held.touch();
    const { id } = held.conversation;
    await database.changeLink(id, () => database.newLink(id));
    const [fault] = await reconcileAll(id).catch((error) => [messageOf(error)]);
    if (!fault) return;
    await database.changeLink(id, () => ({ ...database.newLink(id), isWanted: false }));
    throw new Error(`It was not put on the server. ${fault}`);
  });

/**
 * Throws, with nothing changed, unless the server does it. Returns whether it was there.
 * @param {string} id @param {"deleted" | "withdrawn"} state @param {() => Promise<unknown>} thenHere
 */
export const removeFromServer = (id, state, thenHere) =>
  inTurn(async () => {
    const link = await database.readLink(id);
    const mayBeThere = link?.isWanted && (link.revision || link.sent.length);
    const there = mayBeThere ? (await remote.list()).get(id) : undefined;
    if (there?.state === "kept") {
      if (!agreedOn(link, there)) {
        synchronise();
        throw new Error("Another device has changed it. Look at that first.");
      }
      await remote.remove(id, there.revision, state);
    }
    await thenHere();
    return Boolean(there);
  });

/** @param {string} id */
export const takeOffServer = (id) =>
  removeFromServer(id, "withdrawn", () =>
    database.changeLink(id, () => ({ ...database.newLink(id), isWanted: false })),
  );

const sendSoon = throttled(synchronise, SEND_EVERY_MS);
anyHeld.addEventListener("saved", async (event) => {
  const { reply, conversation } = /** @type {CustomEvent<Held>} */ (event).detail;
  if (reply || !status.keepsStories) return;
  const link = await database.readLink(conversation.id);
  if (link ? link.isWanted : settings.keepsAllOnServer) sendSoon();
});
// At once, since people close the tab when they have their answer.
anyHeld.addEventListener("ended", synchronise);
document.addEventListener("visibilitychange", () => document.hidden && synchronise());
