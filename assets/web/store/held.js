// A conversation that is open in this tab. It saves itself as it changes.

import { throttled } from "../dom.js";
import { dismiss, notify } from "../notices.js";
import { leaveUnsaved, read, storageFault, write } from "./database.js";
import { newId, titleOf } from "./format.js";

const SAVE_EVERY_MS = 700;
const RETRY_EVERY_MS = 5000;

/**
 * Its events: "began", "grew" and "ended" for a reply; "edited"; "replaced" when another tab or
 * device has changed it; "saved"; and "forked" when it has become a copy with a new id.
 */
export class Held extends EventTarget {
  /** @type {AbortController | null} */
  reply = null;
  /** The message that the reply goes into. @type {Message | null} */
  writing = null;
  figures = { tokensPerSecond: 0, contextTokens: 0 };
  /** The tokens of a story's latest part, each with its place in the text.
   * @type {{at: number, chance: Chance}[]} */
  chances = [];
  cannotSave = false;
  #revision;
  #unsaved = false;
  #writes = 0;
  #saving = Promise.resolve();
  #saveSoon = throttled(() => this.save(), SAVE_EVERY_MS);
  // Room may come back with no further edit to prompt a save.
  #retryLater = throttled(() => this.save(), RETRY_EVERY_MS);

  /** @param {Conversation} conversation @param {string} revision Empty if it was never stored. */
  constructor(conversation, revision = "") {
    super();
    this.conversation = conversation;
    this.#revision = revision;
  }

  get isBusy() {
    return this.#unsaved || this.#writes > 0 || this.reply !== null;
  }

  /** @param {string} name */
  tell(name) {
    this.dispatchEvent(new Event(name));
  }

  /** @param {string} name */
  changed(name = "edited") {
    // Always forwards, since the server's copy is told from ours by this.
    this.conversation.updated = Math.max(Date.now(), this.conversation.updated + 1);
    this.touch();
    this.tell(name);
  }

  /** For a change that should not move it up the list. */
  touch() {
    this.#unsaved = true;
    this.#saveSoon();
  }

  save() {
    this.#saving = this.#saving.then(() => this.#write());
    return this.#saving;
  }

  leave() {
    if (this.#unsaved || this.#writes) leaveUnsaved(this.conversation, this.#revision);
  }

  /** For one that is being deleted. */
  async abandon() {
    this.reply?.abort();
    this.touch = () => {};
    this.#revision = "";
    this.#unsaved = this.cannotSave = false;
    await this.#saving;
  }

  /** Takes what another tab has stored, unless that would lose something. */
  async catchUp() {
    if (this.isBusy) return;
    const found = await read(this.conversation.id);
    if (!found && this.#revision) {
      this.#revision = "";
      const text = `“${titleOf(this.conversation)}” was deleted in another tab.`;
      notify(`${text} Writing in it here brings it back.`, { topic: "fork", stays: true });
    }
    if (!found || found.revision === this.#revision || this.isBusy) return;
    this.#revision = found.revision;
    this.replace(found.conversation);
  }

  /** @param {Conversation} conversation */
  replace(conversation) {
    const { lore } = this.conversation;
    // An open form refers to these entries.
    if (JSON.stringify(lore) === JSON.stringify(conversation.lore)) conversation.lore = lore;
    this.conversation = conversation;
    this.chances = [];
    this.tell("replaced");
  }

  /** Becomes a copy, and stores another device's text in its old place. @param {Conversation} theirs */
  async yieldTo(theirs) {
    await this.save();
    const revision = this.#revision;
    this.#fork("on another device");
    await this.save();
    if (!this.cannotSave) await write([theirs], revision);
  }

  /** @param {string} elsewhere */
  #fork(elsewhere) {
    const title = titleOf(this.conversation);
    Object.assign(this.conversation, copyOf(this.conversation));
    this.#revision = "";
    this.touch();
    this.tell("forked");
    const text = `“${title}” was changed ${elsewhere} too. Both are kept: this one is now a copy.`;
    notify(text, { topic: "fork", stays: true });
  }

  async #write() {
    if (!this.#unsaved) return;
    this.#unsaved = false;
    this.#writes += 1;
    try {
      const revision = await write([this.conversation], this.#revision);
      if (!revision) return this.#fork("in another tab");
      this.#revision = revision;
      if (this.cannotSave) dismiss("storage");
      this.cannotSave = false;
      this.tell("saved");
    } catch (error) {
      this.#unsaved = true;
      const text = `Your latest changes are not saved, and last only while this tab is open.`;
      if (!this.cannotSave) notify(`${text} ${storageFault(error)}`, STORAGE_PROBLEM);
      this.cannotSave = true;
      this.#retryLater();
    } finally {
      this.#writes -= 1;
    }
  }
}

const STORAGE_PROBLEM = { topic: "storage", problem: true };

/** @param {Conversation} conversation @returns {Conversation} */
export const copyOf = (conversation) => ({
  ...conversation,
  ...{ id: newId(), title: `${titleOf(conversation)} (copy)`, server: undefined },
});
