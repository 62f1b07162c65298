// Other programs' chats: ShareGPT, OpenAI's messages, and SillyTavern's lines.

import { counted } from "../dom.js";
import {
  IMAGE,
  isEmpty,
  newConversation,
  newMessage,
  newVersion,
  typeOf,
} from "../store/format.js";
import { itemsOf, textOf } from "./reading.js";

const MOST_CHATS = 10_000;
/** @type {Map<unknown, "user" | "assistant" | "system" | "tool">} */
const ROLES = new Map([
  ...named("user", ["user", "human"]),
  ...named("assistant", ["assistant", "gpt", "chatgpt", "bing", "bard", "model", "bot"]),
  ...named("system", ["system", "developer"]),
  ...named("tool", ["tool", "function", "function_call", "observation"]),
]);

/** @template {string} T @param {T} role @param {string[]} names @returns {[string, T][]} */
function named(role, names) {
  return names.map((name) => [name, role]);
}

/** @param {Json} value @param {string[]} keys */
const has = (value, ...keys) => typeOf(value) === "an object" && keys.every((key) => key in value);

/** @param {Json} turn */
const isTurn = (turn) =>
  has(turn, "from", "value") || has(turn, "role", "content") || has(turn, "role", "tool_calls");

/** @param {Json} record @returns {Json[] | undefined} */
const turnsOf = (record) =>
  [record, record?.conversations, record?.messages].find((x) => Array.isArray(x) && isTurn(x[0]));

/** Null if they are none of these. @param {Json[]} records @param {string} name @returns {Imported | null} */
export function fromChats(records, name) {
  const title = name.replace(/\.\w+$/, "");
  /** @type {Set<string>} */
  const leftOut = new Set();
  let conversations;
  if (records.slice(0, 2).some((line) => has(line, "mes", "is_user"))) {
    conversations = [fromSillyTavern(records, title, leftOut)];
  } else {
    const chats = isTurn(records[0]) ? [records] : records;
    if (!chats.some(turnsOf)) return null;
    if (chats.length > MOST_CHATS)
      throw new Error(`it has over ${MOST_CHATS.toLocaleString()} chats`);
    conversations = chats.map((chat, at) =>
      fromTurns(chat, chats.length > 1 ? ` of chat ${at + 1}` : "", leftOut),
    );
  }
  const empty = conversations.filter(({ messages }) => !messages.length).length;
  if (empty) leftOut.add(`${counted(empty, "chat")} with no messages`);
  conversations = conversations.filter(({ messages }) => messages.length);
  if (!conversations.length) throw new Error("it holds no messages");
  return { conversations, unused: [], leftOut: [...leftOut] };
}

/** @param {Json} record @param {string} where @param {Set<string>} leftOut */
function fromTurns(record, where, leftOut) {
  const turns = turnsOf(record) ?? record?.conversations ?? record?.messages;
  if (!Array.isArray(turns)) throw new Error(`the messages${where} are missing`);
  const system = [typeof record.system === "string" ? record.system : ""];
  const messages = turns.flatMap((turn, at) => {
    const speaker = String(turn?.from ?? turn?.role);
    const role = ROLES.get(speaker.toLowerCase());
    if (!isTurn(turn)) throw new Error(`message ${at + 1}${where} has no speaker or no text`);
    if (!role) {
      const who = JSON.stringify(speaker.slice(0, 40));
      throw new Error(
        `message ${at + 1}${where} is from ${who}, who is neither user nor assistant`,
      );
    }
    if (role === "tool" || turn.tool_calls?.length) leftOut.add("tool calls and their results");
    if (role === "tool") return [];
    const version = versionOf(turn.value ?? turn.content, leftOut);
    const thought = role === "assistant" && version.text.match(/^\s*<think>(.*?)<\/think>\s*/s);
    version.reasoning = thought ? thought[1].trim() : textOf(turn, "reasoning_content");
    if (thought) version.text = version.text.slice(thought[0].length);
    if (role === "system") system.push(version.text);
    return role === "system" || isEmpty(version) ? [] : [{ role, versions: [version], chosen: 0 }];
  });
  const title = typeof record.title === "string" ? record.title : "";
  return newConversation("chat", { title, messages, memory: system.filter(Boolean).join("\n\n") });
}

/** @param {Json} content @param {Set<string>} leftOut */
function versionOf(content, leftOut) {
  if (!Array.isArray(content)) return newVersion(textOf({ content }, "content"));
  const [texts, images] = /** @type {string[][]} */ ([[], []]);
  for (const part of content) {
    const url = part?.image_url?.url ?? part?.image_url;
    if (typeof (part?.text ?? part) === "string") texts.push(part.text ?? part);
    else if (typeof url === "string" && IMAGE.test(url)) images.push(url);
    else leftOut.add(url ? "images that are only links" : "parts that are neither text nor images");
  }
  return { ...newVersion(texts.join("\n").replace(/\r\n?/g, "\n")), images };
}

/** @param {Json[]} lines @param {string} title @param {Set<string>} leftOut */
function fromSillyTavern(lines, title, leftOut) {
  const header = has(lines[0], "mes") ? {} : lines[0];
  /** @type {Set<string>} */
  const speakers = new Set();
  const messages = lines.flatMap((line, at) => {
    if (line === header) return [];
    if (!has(line, "mes")) throw new Error(`line ${at + 1} is not a message`);
    // SillyTavern marks thus what it does not send to the model.
    if (line.is_system) leftOut.add("hidden and system messages");
    if (line.is_system) return [];
    if (line.extra?.media?.length || line.extra?.image || line.extra?.files?.length) {
      leftOut.add("attached files, which SillyTavern keeps elsewhere");
    }
    if (line.extra?.type === "narrator") leftOut.add("which messages are the narrator's");
    else if (!line.is_user && line.name) speakers.add(textOf(line, "name"));
    return [swipesOf(line)];
  });
  if (speakers.size > 1) leftOut.add("which member of the group spoke");
  const [characterName = ""] = speakers.size === 1 ? speakers : [];
  const note = textOf(header?.chat_metadata ?? {}, "note_prompt");
  return newConversation("chat", { title, characterName, note, messages });
}

/** @param {Json} line @returns {Message} */
function swipesOf(line) {
  /** Chub writes an object around each text. @param {Json} said */
  const text = (said) => textOf({ mes: said?.message ?? said }, "mes");
  const message = newMessage(line.is_user ? "user" : "assistant");
  message.versions = itemsOf(line.swipes, "swipes").map((swipe, at) => ({
    ...newVersion(text(swipe)),
    reasoning: textOf(line.swipe_info?.[at]?.extra ?? {}, "reasoning"),
  }));
  const chosen = Number(line.swipe_id ?? 0);
  message.chosen = message.versions[chosen] ? chosen : message.versions.length;
  // An edit goes into `mes`, and not always into its swipe.
  message.versions[message.chosen] = {
    ...newVersion(text(line.mes)),
    reasoning: textOf(line.extra ?? {}, "reasoning"),
  };
  return message;
}
