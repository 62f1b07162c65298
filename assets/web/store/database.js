// The browser's own storage. A revision names the tab that wrote it, so none overwrites another's.

import { openDB } from "../vendor/idb.js";
import { FORMAT, firstLineOf, newConversation, newId, titleOf } from "./format.js";
import { digestsOf } from "./merging.js";
import { fromFormat1 } from "./migration.js";

export const THIS_TAB = newId();
const STORES = ["summaries", "conversations", "links"];

/** Tells of "change", whose detail is the id, from this tab or another. */
export const stored = new EventTarget();
const otherTabs = new BroadcastChannel("pannier");
otherTabs.onmessage = ({ data }) =>
  stored.dispatchEvent(new CustomEvent("change", { detail: data }));

/** @type {Promise<import("idb").IDBPDatabase> | undefined} */
let opening;
/** For a page that is closing, and cannot wait. @type {import("idb").IDBPDatabase | undefined} */
export let ready;

export async function database() {
  opening ??= openDB("pannier", FORMAT, {
    upgrade(upgraded, oldFormat, _, upgrading) {
      upgraded.createObjectStore("links", { keyPath: "id" });
      // A failure must leave format 1 as it was.
      if (oldFormat) return migrate(upgrading).catch(() => upgrading.abort());
      upgraded.createObjectStore("summaries", { keyPath: "id" });
      upgraded.createObjectStore("conversations", { keyPath: "id" });
      upgraded.createObjectStore("unsaved");
    },
    // A later version of the page is waiting to migrate.
    blocking: () => ready?.close(),
  });
  try {
    ready = await opening;
    return ready;
  } catch (error) {
    opening = undefined;
    throw error;
  }
}

/** @param {import("idb").IDBPTransaction<unknown, string[], "versionchange">} upgrading */
async function migrate(upgrading) {
  const [listed, conversations, links] = STORES.map((name) => upgrading.objectStore(name));
  /** @param {Json} old */
  const migrated = ({ server: _, replaced, ...rest }) =>
    fromFormat1(newConversation(rest.kind, rest), replaced);
  for (const { id, revision } of await listed.getAll()) {
    const old = await conversations.get(id);
    const conversation = migrated(old);
    const summary = summaryOf(conversation, revision);
    await Promise.all([listed.put(summary), conversations.put(conversation)]);
    if (!old.server) continue;
    // The server moves a slot's conversation over with its stamp as the revision.
    const digests = old.server.sent === old.updated ? summary.digests : {};
    await links.put({ ...newLink(id), revision: old.server.stamp, digests });
  }
  const unsaved = upgrading.objectStore("unsaved");
  for (const key of await unsaved.getAllKeys()) {
    const { conversation, base, tab } = await unsaved.get(key);
    const summary = await listed.get(conversation.id);
    const digests = summary?.revision === base ? summary.digests : {};
    await unsaved.put({ changes: migrated(conversation), base: digests, tab }, key);
  }
}

/** @param {string} id @returns {Link} */
export const newLink = (id) => ({ id, isWanted: true, revision: "", digests: {}, sent: [] });

/** @param {Conversation} conversation @param {string} revision @returns {Summary} */
function summaryOf(conversation, revision) {
  const { id, kind, updated, title, text, memory, messages, picture } = conversation;
  return {
    ...{ id, kind, updated, revision, digests: digestsOf(conversation) },
    ...{ title: titleOf(conversation), firstLine: firstLineOf(conversation) },
    picture: kind === "character" ? picture : "",
    isBlank: !(title || text || memory || messages.length || conversation.characterName),
  };
}

/** @param {string} id */
function announce(id) {
  otherTabs.postMessage(id);
  stored.dispatchEvent(new CustomEvent("change", { detail: id }));
}

/** The latest first. @returns {Promise<(Summary & {link?: Link})[]>} */
export async function summaries() {
  const reading = (await database()).transaction(STORES);
  const [listed, links] = await Promise.all([
    reading.objectStore("summaries").getAll(),
    reading.objectStore("links").getAll(),
  ]);
  const linkById = new Map(links.map((link) => [link.id, link]));
  return listed
    .map((summary) => ({ ...summary, link: linkById.get(summary.id) }))
    .sort((a, b) => b.updated - a.updated);
}

/** @param {string} id @returns {Promise<Summary | undefined>} */
export const readSummary = async (id) => (await database()).get("summaries", id);

/** @param {string} id @returns {Promise<Link | undefined>} */
export const readLink = async (id) => (await database()).get("links", id);

/** @param {string} id @returns {Promise<{conversation: Conversation, summary: Summary} | null>} */
export async function read(id) {
  const reading = (await database()).transaction(STORES);
  const summary = await reading.objectStore("summaries").get(id);
  const conversation = await reading.objectStore("conversations").get(id);
  return summary ? { conversation, summary } : null;
}

/** One at a time, since together they may be large. @returns {AsyncGenerator<Conversation>} */
export async function* everything() {
  for (const { id } of await summaries()) {
    const found = await read(id);
    if (found) yield found.conversation;
  }
}

/**
 * Writes all of them or none. Null if another tab has written one since `base`.
 * @param {Conversation[]} conversations @param {string} base @param {Link} [link]
 */
export async function write(conversations, base = "", link = undefined) {
  const writing = (await database()).transaction(STORES, "readwrite");
  const [listed, whole, links] = STORES.map((name) => writing.objectStore(name));
  const revision = `${THIS_TAB}:${newId()}`;
  const steps = async () => {
    for (const { id } of conversations) {
      const before = (await listed.get(id))?.revision;
      if (before && before !== base) return null;
    }
    const written = [];
    for (const conversation of conversations) {
      const summary = summaryOf(conversation, revision);
      // With no wait between them, in which a reply could grow.
      await Promise.all([whole.put(conversation), listed.put(summary)]);
      written.push(summary);
    }
    if (link) await links.put(link);
    return written;
  };
  const [outcome] = await Promise.all([steps(), writing.done]);
  for (const { id } of outcome ?? []) announce(id);
  return outcome;
}

/** @param {string} id @param {(link?: Link) => Link | undefined} change */
export async function changeLink(id, change) {
  const changing = (await database()).transaction("links", "readwrite");
  const link = change(await changing.store.get(id));
  await Promise.all([link ? changing.store.put(link) : changing.store.delete(id), changing.done]);
  announce(id);
}

/** @param {string} id @param {string} [base] If given, it stays where it has been written since. */
export async function erase(id, base) {
  const erasing = (await database()).transaction(STORES, "readwrite");
  const before = await erasing.objectStore("summaries").get(id);
  if (!base || before?.revision === base) {
    for (const name of STORES) erasing.objectStore(name).delete(id);
  }
  await erasing.done;
  announce(id);
}

/** @param {unknown} error */
export function storageFault(error) {
  if (!(error instanceof DOMException)) return `The browser's storage failed: ${error}.`;
  if (error.name === "QuotaExceededError") {
    return "The browser's storage is full. Export and delete some conversations.";
  }
  if (error.name === "VersionError")
    return "A newer version of Pannier stored these conversations. Update Pannier.";
  return `The browser's storage cannot be used (${error.message}). Allow site data, or reload.`;
}
