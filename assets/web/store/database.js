// The browser's own storage. A revision names the tab that wrote it, so none overwrites another's.

import { openDB } from "../vendor/idb.js";
import { FORMAT, newId, titleOf } from "./format.js";

export const THIS_TAB = newId();

/** Tells of "change", whose detail is the id, from this tab or another. */
export const stored = new EventTarget();
const otherTabs = new BroadcastChannel("pannier");
otherTabs.onmessage = ({ data }) =>
  stored.dispatchEvent(new CustomEvent("change", { detail: data }));

/** @type {import("idb").IDBPDatabase | undefined} */
let ready;

async function database() {
  ready ??= await openDB("pannier", FORMAT, {
    upgrade(fresh) {
      fresh.createObjectStore("summaries", { keyPath: "id" });
      fresh.createObjectStore("conversations", { keyPath: "id" });
      fresh.createObjectStore("unsaved");
    },
    // A later version of the page is waiting to migrate.
    blocking: () => ready?.close(),
  });
  return ready;
}

/** @param {string} id */
function announce(id) {
  otherTabs.postMessage(id);
  stored.dispatchEvent(new CustomEvent("change", { detail: id }));
}

/** The latest first. @returns {Promise<Summary[]>} */
export async function summaries() {
  return (await (await database()).getAll("summaries")).sort((a, b) => b.updated - a.updated);
}

/** @param {string} id @returns {Promise<{conversation: Conversation, revision: string} | null>} */
export async function read(id) {
  const reading = (await database()).transaction(["summaries", "conversations"]);
  const summary = await reading.objectStore("summaries").get(id);
  const conversation = await reading.objectStore("conversations").get(id);
  return summary ? { conversation, revision: summary.revision } : null;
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
 * @param {Conversation[]} conversations @param {string} base
 * @param {string} closedTab The one that left them unsaved, and could not learn of its last write.
 */
export async function write(conversations, base = "", closedTab = "") {
  const stores = ["summaries", "conversations"];
  const writing = (await database()).transaction(stores, "readwrite");
  const revision = `${THIS_TAB}:${newId()}`;
  const steps = async () => {
    for (const { id } of conversations) {
      const before = (await writing.objectStore("summaries").get(id))?.revision;
      if (before && before !== base && !before.startsWith(`${closedTab}:`)) return null;
    }
    for (const conversation of conversations) {
      const { id, kind, updated, server } = conversation;
      const isUnsent = server !== undefined && server.sent !== updated;
      const summary = { id, kind, updated, title: titleOf(conversation), onServer: !!server };
      await writing.objectStore("summaries").put({ ...summary, revision, isUnsent });
      await writing.objectStore("conversations").put(conversation);
    }
    return revision;
  };
  const [outcome] = await Promise.all([steps(), writing.done]);
  if (outcome) for (const { id } of conversations) announce(id);
  return outcome;
}

/** @param {string} id */
export async function erase(id) {
  const erasing = (await database()).transaction(["summaries", "conversations"], "readwrite");
  erasing.objectStore("summaries").delete(id);
  erasing.objectStore("conversations").delete(id);
  await erasing.done;
  announce(id);
}

/**
 * A page that is closing cannot wait to compare revisions, so it leaves that to the next one.
 * @param {Conversation} conversation @param {string} base
 */
export function leaveUnsaved(conversation, base) {
  const leaving = ready?.transaction("unsaved", "readwrite");
  leaving?.store.put({ conversation, base, tab: THIS_TAB }, `${THIS_TAB}:${conversation.id}`);
  leaving?.commit();
}

/** @param {(left: {conversation: Conversation, base: string, tab: string}) => Promise<unknown>} save */
export async function takeUnsaved(save) {
  const all = await database();
  for (const key of await all.getAllKeys("unsaved")) {
    const left = await all.get("unsaved", key);
    if (left) await save(left);
    await all.delete("unsaved", key);
  }
}

/** @param {unknown} error */
export function storageFault(error) {
  if (!(error instanceof DOMException)) return `The browser's storage failed: ${error}.`;
  if (error.name === "QuotaExceededError") {
    return "The browser's storage is full. Export and delete some conversations.";
  }
  if (error.name === "VersionError") return "A later Pannier has stored these. Update Pannier.";
  return `The browser's storage cannot be used (${error.message}). Allow site data, or reload.`;
}
