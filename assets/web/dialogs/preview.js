// Shows what the next request will hold.

import { chatMessages } from "../chat/prompt.js";
import { box, counted, fill, make, showDialog } from "../dom.js";
import { messageOf } from "../notices.js";
import { ask } from "../server/api.js";
import { status } from "../server/status.js";
import { newMessage } from "../store/format.js";
import { storyPrompt } from "../story/prompt.js";

const SHOWN_DROPPED_CHARACTERS = 2000;
const NAMES = { memory: "Memory", lore: "World info", note: "Author's note", story: "Story" };

/** @param {Conversation} conversation */
export async function showPreview(conversation) {
  const content = box("preview", "Counting…");
  showDialog("What is sent", content);
  try {
    const describe = conversation.kind === "story" ? ofStory : ofChat;
    fill(content, ...(await describe(conversation)));
  } catch (error) {
    fill(content, make("p", { role: "alert" }, messageOf(error)));
  }
}

/** @param {Conversation} conversation */
async function ofStory(conversation) {
  const { parts, tokens, replyTokens, contextTokens, droppedText, droppedLore } =
    await storyPrompt(conversation);
  const kinds = [...new Set(parts.map(([kind]) => kind))];
  const lostEnd = droppedText.slice(-SHOWN_DROPPED_CHARACTERS);
  const lostLore = droppedLore.map((entry) => entry.keys[0] ?? entry.text.slice(0, 30));
  const lost = make(
    "details",
    {},
    make("summary", {}, `No longer fits: the first ${counted(droppedText.length, "character")}`),
    box("plain dropped", lostEnd === droppedText ? lostEnd : `…${lostEnd}`),
  );
  const sizes = `${counted(tokens, "token")}, and ${replyTokens} for the reply`;
  return [
    make("p", {}, `${sizes}, of ${contextTokens.toLocaleString()}.`),
    droppedText ? lost : make("p", {}, "The whole story fits."),
    lostLore.length > 0 && make("p", {}, `World info that does not fit: ${lostLore.join("; ")}.`),
    box(
      "row legend",
      ...kinds.map((kind) => make("span", { className: `is-${kind}` }, NAMES[kind])),
    ),
    box(
      "plain sent",
      ...parts.map(([kind, text]) => make("span", { className: `is-${kind}` }, text)),
    ),
  ];
}

/** @param {Conversation} conversation */
async function ofChat(conversation) {
  const draft = { ...newMessage("user"), versions: [conversation.draft] };
  const messages = chatMessages(conversation, [...conversation.messages, draft]);
  if (!messages.length) return [make("p", {}, "Nothing yet.")];
  const body = { messages, continue_assistant_turn: false };
  const { value, prompt } = await ask("api/extra/tokencount", body);
  const limit = status.contextTokens;
  const isTight = value > limit - limit / 16;
  const cut = isTight ? " That is too much, so the server leaves out the oldest turns." : "";
  return [
    make("p", {}, `${counted(value, "token")} of ${limit.toLocaleString()}.${cut}`),
    box("plain sent", prompt),
  ];
}
