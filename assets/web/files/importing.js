// Takes in files of any kind that the page knows. A file is imported whole or not at all.

import { dismiss, messageOf, notify } from "../notices.js";
import { ask } from "../server/api.js";
import { read, storageFault } from "../store/database.js";
import { fromFile, newConversation, typeOf } from "../store/format.js";
import { library } from "../store/library.js";
import { fromCard, isCard } from "./cards.js";
import { fromChats } from "./chats.js";
import { countedByKind } from "./exporting.js";
import { portraitOf } from "./images.js";
import { fromLiteStory, isLiteStory } from "./lite.js";
import { isPng, textChunks } from "./png.js";
import { bytesOf, dataUriOf, decoded } from "./reading.js";

const MAX_FILE_BYTES = 256 << 20;
const NAMED_KEYS = 20;
const UNKNOWN =
  "it is not a character card, KoboldAI Lite story, Pannier export, .txt or .md file, " +
  "or chat of ShareGPT, OpenAI or SillyTavern";

/** @param {Iterable<File>} files */
export async function importFiles(files) {
  dismiss("import");
  for (const file of [...files]) {
    const topic = `import ${file.name}`;
    try {
      const { conversations, unused, leftOut = [] } = await contentsOf(file);
      const added = await library.add(conversations);
      const known = conversations.length - added.length;
      const text = `Imported ${countedByKind(added)} from ${file.name}.`;
      const already = known ? ` ${known} ${known > 1 ? "were" : "was"} here already.` : "";
      const lost = leftOut.length ? ` Left out: ${leftOut.join("; ")}.` : "";
      const stays = unused.length + leftOut.length > 0;
      notify(text + already + unusedText(unused) + lost, { topic, stays });
    } catch (error) {
      const isFull = error instanceof DOMException && error.name !== "NotReadableError";
      const cause = isFull ? storageFault(error) : `${messageOf(error)}.`;
      notify(`${file.name} was not imported: ${cause}`, { topic, problem: true });
    }
  }
}

/** Opens the server's story the first time that this browser meets it. */
export async function openPreloaded() {
  // The banner tells of a server that has gone, and this is called again at its return.
  const story = await ask("api/extra/preloadstory").catch(() => ({}));
  if (!Object.keys(story).length) return;
  const text = JSON.stringify(story);
  const id = `preloaded${hashOf(text)}`;
  if (localStorage.getItem("pannier.preloaded") === id) return;
  try {
    const { conversations, unused } = await contentsOf(new File([text], "Preloaded story.json"));
    if (await read(id)) await library.open(id);
    else await library.add([{ ...conversations[0], id }]);
    localStorage.setItem("pannier.preloaded", id);
    notify(`Opened the server's preloaded story.${unusedText(unused)}`);
  } catch (error) {
    notify(`The preloaded story cannot be opened: ${messageOf(error)}.`, { problem: true });
  }
}

/** @param {string} text */
function hashOf(text) {
  let hash = 0;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash, 31) + text.charCodeAt(at);
  return (hash >>> 0).toString(36);
}

/** @param {string[]} unused */
function unusedText(unused) {
  const more = unused.length > NAMED_KEYS ? " and more" : "";
  const listed = unused.slice(0, NAMED_KEYS).map((key) => key.slice(0, 40));
  return unused.length ? ` Not used here, but kept for export: ${listed.join(", ")}${more}.` : "";
}

/** @param {File} file @returns {Promise<Imported>} */
async function contentsOf(file) {
  if (file.size > MAX_FILE_BYTES) throw new Error(`it is over ${MAX_FILE_BYTES >> 20} MiB`);
  if (!file.size) throw new Error("it is empty");
  const bytes = new Uint8Array(await file.arrayBuffer());
  /** @returns {Promise<Source>} */
  const card = async () => ({ kind: "card", name: file.name, dataUri: await dataUriOf(file) });
  if (isPng(bytes)) {
    const embedded = parsed(embeddedCard(bytes));
    if (typeOf(embedded) !== "an object") throw new Error("the card in the image is damaged");
    // A picture that the browser cannot draw is no reason to refuse the card.
    return fromCard(embedded, await card(), await portraitOf(file).catch(() => ""));
  }
  if (/\.(txt|md)$/i.test(file.name)) {
    const text = decoded(bytes).replace(/\r\n?/g, "\n");
    const title = file.name.replace(/\.\w+$/, "");
    return { conversations: [newConversation("story", { title, text })], unused: [] };
  }
  if (/^image\//.test(file.type) || /\.charx$/i.test(file.name)) {
    throw new Error("cards are read from PNG and JSON files. Export it as one of those");
  }
  const json = parsed(bytes);
  const isObject = typeOf(json) === "an object";
  if (isObject && "pannier" in json) return ownFile(json);
  if (isObject && isCard(json)) return fromCard(json, await card());
  if (isObject && isLiteStory(json)) return fromLiteStory(json, file.name);
  const chats = fromChats(Array.isArray(json) ? json : [json], file.name);
  if (chats) return chats;
  // Format 1 could do without its heading.
  const own = isObject && Array.isArray(json.conversations) && json.conversations.some(isOwn);
  if (own) return ownFile(json);
  throw new Error(UNKNOWN);
}

/** @param {Json} conversation */
const isOwn = (conversation) =>
  conversation?.messages?.[0]?.versions || (conversation?.kind === "story" && conversation.text);

/** @param {Json} json @returns {Imported} */
function ownFile(json) {
  const conversations = fromFile(json);
  if (!conversations.length) throw new Error("it holds no conversations");
  return { conversations, unused: [] };
}

/** @param {Uint8Array} png */
function embeddedCard(png) {
  const texts = textChunks(png);
  const encoded = texts.get("ccv3") ?? texts.get("chara");
  if (!encoded) {
    throw new Error("the image holds no card. Many sites strip it: use their download button");
  }
  try {
    return bytesOf(encoded);
  } catch {
    throw new Error("the card in the image is damaged");
  }
}

/** One JSON value, or one on each line. @param {Uint8Array} bytes @returns {Json} */
function parsed(bytes) {
  const text = decoded(bytes);
  if (!/^\s*[[{]/.test(text)) throw new Error(UNKNOWN);
  try {
    return JSON.parse(text);
  } catch (error) {
    const lines = text.trimStart().startsWith("{") ? text.split("\n") : [];
    const values = [];
    for (const [at, line] of lines.entries()) {
      try {
        if (line.trim()) values.push(JSON.parse(line));
      } catch {
        if (values.length) throw new Error(`line ${at + 1} is not valid JSON`);
        break;
      }
    }
    if (!values.length) throw new Error(`it is not valid JSON (${messageOf(error)})`);
    return values;
  }
}
