// The stored form of a conversation: new ones, and checking those that come from outside.

export const FORMAT = 1;
const TITLE_CHARACTERS = 48;
const IMAGE = /^data:image\/(png|jpeg|webp|gif);base64,/;

/** Not randomUUID, which a page over plain HTTP lacks. */
export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(3)), (word) => word.toString(36)).join("");

/** @param {string} text @returns {Version} */
export const newVersion = (text = "") => ({ text, reasoning: "", images: [] });

/** @param {Message["role"]} role @param {string[]} texts @returns {Message} */
export const newMessage = (role, ...texts) => ({
  role,
  versions: texts.map((text) => newVersion(text)),
  chosen: 0,
});

/** @param {Partial<LoreEntry>} given @returns {LoreEntry} */
export const newLore = (given = {}) => ({
  ...{ keys: [], alsoKeys: [], text: "", always: false, enabled: true, matchCase: false },
  ...given,
});

/** @param {Conversation["kind"]} kind @param {Partial<Conversation>} given @returns {Conversation} */
export const newConversation = (kind, given = {}) => ({
  ...{ id: newId(), kind, title: "", updated: Date.now() },
  ...{ memory: "", note: "", lore: [], characterName: "" },
  ...{ messages: [], draft: newVersion(), text: "", fresh: [0, 0], replaced: "" },
  ...given,
});

/** @param {Message} message */
export const shown = (message) => message.versions[message.chosen];

/** @param {Conversation} conversation */
export function titleOf({ title, kind, text, messages }) {
  const opening = (kind === "story" ? text : messages[0] && shown(messages[0]).text) ?? "";
  const characters = [...opening.slice(0, 999).replace(/\s+/g, " ").trim()];
  const cut = characters.length > TITLE_CHARACTERS ? "…" : "";
  return title || characters.slice(0, TITLE_CHARACTERS).join("") + cut || `New ${kind}`;
}

/** @param {Conversation[]} conversations */
export function toFile(conversations) {
  // A slot means something only to this browser and this server.
  const portable = conversations.map(({ server: _, ...rest }) => rest);
  return { pannier: { format: FORMAT }, conversations: portable };
}

/** Throws for the first fault. Keys that are unknown here are kept. @param {Json} file */
export function fromFile(file) {
  if (file.pannier?.format > FORMAT) {
    throw new Error(`it has the later format ${file.pannier.format}. Update Pannier`);
  }
  return listOf(file.conversations, "conversations", checkedConversation);
}

/** @param {Json} given @param {string} place @returns {Conversation} */
function checkedConversation(given, place) {
  const { server: _, ...conversation } = like(newConversation("chat"), given, place);
  const { kind, fresh, text, source } = conversation;
  demand(kind === "chat" || kind === "story", `${place}.kind`, "chat or story");
  const isMarked = fresh.every(Number.isInteger) && fresh[0] >= 0 && fresh[0] <= fresh[1];
  const isCard = source?.kind === "card" && /^data:[^,]*;base64,/.test(source.dataUri);
  const isLite = source?.kind === "lite" && typeOf(source.story) === "an object";
  const isNamed = typeof source?.name === "string";
  demand(!source || (isNamed && (isCard || isLite)), `${place}.source`, "a card or a story");
  return {
    ...conversation,
    replaced: conversation.replaced.replaceAll("\r", ""),
    text: text.replace(/\r\n?/g, "\n"),
    fresh: isMarked && fresh[1] <= text.length && !text.includes("\r") ? fresh : [0, 0],
    draft: checkedVersion(conversation.draft, `${place}.draft`),
    messages: listOf(conversation.messages, `${place}.messages`, checkedMessage),
    lore: listOf(conversation.lore, `${place}.lore`, checkedLore),
  };
}

/** @param {Json} given @param {string} place @returns {Message} */
function checkedMessage(given, place) {
  const message = like(newMessage("user"), given, place);
  demand(["user", "assistant"].includes(message.role), `${place}.role`, "user or assistant");
  const versions = listOf(message.versions, `${place}.versions`, checkedVersion);
  demand(versions[message.chosen], `${place}.chosen`, "the number of one of its versions");
  demand(typeof (message.editing ?? "") === "string", `${place}.editing`, "a string");
  return { ...message, versions };
}

/** @param {Json} given @param {string} place */
function checkedVersion(given, place) {
  const version = like(newVersion(), given, place);
  const areInline = version.images.every((uri) => typeof uri === "string" && IMAGE.test(uri));
  demand(areInline, `${place}.images`, "a list of images as data URIs");
  return version;
}

/** @param {Json} given @param {string} place */
function checkedLore(given, place) {
  const entry = like(newLore(), given, place);
  const areTexts = [...entry.keys, ...entry.alsoKeys].every((key) => typeof key === "string");
  demand(areTexts, `${place}.keys`, "a list of texts");
  return entry;
}

/**
 * `given`, with the blank's values where it has none. Its own must be of the same types.
 * @template {object} T @param {T} blank @param {Json} given @param {string} place @returns {T}
 */
function like(blank, given, place) {
  demand(typeOf(given) === "an object", place, "an object");
  const whole = { ...blank, ...given };
  for (const [key, value] of Object.entries(blank)) {
    demand(typeOf(whole[key]) === typeOf(value), `${place}.${key}`, typeOf(value));
  }
  return whole;
}

/** @template T @param {Json} items @param {string} place @param {(item: Json, place: string) => T} check */
function listOf(items, place, check) {
  demand(Array.isArray(items), place, "a list");
  return /** @type {Json[]} */ (items).map((item, at) => check(item, `${place}[${at}]`));
}

/** @param {unknown} value */
export function typeOf(value) {
  if (value === null || value === undefined) return "nothing";
  if (Array.isArray(value)) return "a list";
  return typeof value === "object" ? "an object" : `a ${typeof value}`;
}

/** @param {unknown} holds @param {string} place @param {string} wanted */
function demand(holds, place, wanted) {
  if (!holds) throw new Error(`${place} must be ${wanted}`);
}
