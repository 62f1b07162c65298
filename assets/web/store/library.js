// Which conversation is open, and what can be done with whole conversations.

import { notify } from "../notices.js";
import * as database from "./database.js";
import { newConversation, newId, titleOf } from "./format.js";
import { copyOf, Held } from "./held.js";
import { keepInStep, removeFromServer, synchronise } from "./remote.js";

/** All that this tab has opened: a notice's Undo, or a story's, may yet come back to any of them.
 * @type {Set<Held>} */
const inUse = new Set();

/** Tells of "opened", and of "chosen" for the one that is open already. */
class Library extends EventTarget {
  current = hold(newConversation("chat"));
  #hasShown = false;

  /** @param {Held} held */
  show(held) {
    if (held === this.current && this.#hasShown) return this.dispatchEvent(new Event("chosen"));
    this.current.save();
    this.current = held;
    this.#hasShown = true;
    held.catchUp();
    history.replaceState(null, "", `#${held.conversation.id}`);
    this.dispatchEvent(new Event("opened"));
  }

  /** @param {Conversation["kind"]} kind */
  begin(kind) {
    this.show(hold(newConversation(kind)));
  }

  /** Whether it is there. @param {string} id */
  async open(id) {
    const held = await this.held(id);
    if (held) this.show(held);
    return held !== null;
  }

  /** @param {string} id */
  async held(id) {
    const find = () => [...inUse].find((held) => held.conversation.id === id);
    const found = find() ? null : await database.read(id);
    return find() ?? (found && hold(found.conversation, found.revision));
  }

  /** With what this tab has not been able to save. */
  async all() {
    const unsaved = [...inUse].filter((held) => held.isBusy).map((held) => held.conversation);
    const conversations = [...unsaved];
    for await (const conversation of database.everything()) {
      if (!unsaved.some(({ id }) => id === conversation.id)) conversations.push(conversation);
    }
    return conversations;
  }

  /** Nothing that is here is replaced. Returns how many were new. @param {Conversation[]} conversations */
  async add(conversations) {
    /** @param {Conversation} conversation */
    const content = ({ server: _, draft: __, ...rest }) => JSON.stringify(rest);
    /** @type {Map<string, Conversation>} */
    const fresh = new Map();
    for (const conversation of conversations) {
      const known = (await database.read(conversation.id))?.conversation;
      if (known && content(known) === content(conversation)) continue;
      const added = known ? copyOf(conversation) : conversation;
      const id = fresh.has(added.id) ? newId() : added.id;
      fresh.set(id, { ...added, id });
    }
    await database.write([...fresh.values()]);
    await this.open([...fresh.keys()][0] ?? conversations[0].id);
    return fresh.size;
  }

  async deleteCurrent() {
    const held = this.current;
    const { conversation } = held;
    const wasOnServer = conversation.server !== undefined;
    await removeFromServer(held);
    await held.abandon();
    inUse.delete(held);
    await database.erase(conversation.id);
    await this.openLatest();
    for (const other of inUse) other.save();
    const where = wasOnServer ? ", here and on the server" : "";
    notify(`Deleted “${titleOf(conversation)}”${where}.`, {
      topic: `deleted ${conversation.id}`,
      action: ["Undo", () => this.restore(conversation)],
    });
  }

  /** @param {Conversation} conversation */
  restore(conversation) {
    const held = hold(conversation);
    held.touch();
    this.show(held);
    return held.save();
  }

  /** Also those that were changed while the server was away. */
  async synchronise() {
    synchronise(this.current);
    for (const { id } of (await database.summaries()).filter(({ isUnsent }) => isUnsent)) {
      const held = await this.held(id);
      if (held) synchronise(held);
    }
  }

  async openLatest() {
    const [latest] = await database.summaries();
    if (!(latest && (await this.open(latest.id)))) this.begin("chat");
  }

  async start() {
    await database.takeUnsaved(
      async ({ conversation, base, tab }) =>
        (await database.write([conversation], base, tab)) ?? database.write([copyOf(conversation)]),
    );
    if (!(await this.open(location.hash.slice(1)))) await this.openLatest();
  }
}

/** @param {Conversation} conversation @param {string} [revision] */
function hold(conversation, revision) {
  const held = new Held(conversation, revision);
  inUse.add(held);
  keepInStep(held);
  held.addEventListener("forked", () => {
    if (held === library.current) history.replaceState(null, "", `#${held.conversation.id}`);
  });
  return held;
}

export const library = new Library();

database.stored.addEventListener("change", (event) => {
  const id = /** @type {CustomEvent} */ (event).detail;
  for (const held of inUse) if (held.conversation.id === id) held.catchUp();
});
document.addEventListener("visibilitychange", () => {
  for (const held of inUse) held.save();
});
addEventListener("pagehide", () => {
  for (const held of inUse) held.leave();
});
// Back from the browser's page cache, it would know nothing of what it left or others have done.
addEventListener("pageshow", (event) => event.persisted && location.reload());
addEventListener("beforeunload", (event) => {
  if ([...inUse].some((held) => held.cannotSave)) event.preventDefault();
});
