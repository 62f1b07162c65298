// What the user can do to a chat.

import { notify } from "../notices.js";
import { receive, replying } from "../server/replies.js";
import { settings } from "../settings.js";
import { newId, newMessage, newVersion, shown } from "../store/format.js";
import { chatMessages } from "./prompt.js";

/** @typedef {import("../store/held.js").Held} Held */

/** If the server takes nothing, the message goes back to the draft. @param {Held} held */
export function sendDraft(held) {
  const { conversation } = held;
  const { draft, messages } = conversation;
  if (held.reply || !(draft.text.trim() || draft.images.length)) return;
  const asked = { ...newMessage("user"), versions: [draft] };
  messages.push(asked);
  conversation.draft = newVersion();
  return answer(held, () => {
    messages.splice(messages.indexOf(asked), 1);
    const typed = conversation.draft;
    const text = [draft.text, typed.text].filter(Boolean).join("\n");
    conversation.draft = { ...draft, text, images: [...draft.images, ...typed.images] };
  });
}

/** @param {Held} held @param {() => void} [ifRefused] */
export function answer(held, ifRefused) {
  if (held.reply) return;
  const { messages } = held.conversation;
  const message = newMessage("assistant", "");
  messages.push(message);
  return write(held, message, false, (failed) => {
    messages.splice(messages.indexOf(message), 1);
    if (failed) ifRefused?.();
  });
}

/** @param {Held} held @param {Message} message */
export function regenerate(held, message) {
  if (held.reply) return;
  const before = message.chosen;
  message.chosen = message.versions.push(newVersion()) - 1;
  return write(held, message, false, () => {
    message.versions.pop();
    message.chosen = before;
  });
}

/** @param {Held} held @param {Message} message */
export function carryOn(held, message) {
  return write(held, message, true, () => {});
}

/** The text before the edit stays, as an earlier version. @param {Held} held @param {Message} message @param {string} text */
export function edit(held, message, text) {
  if (text !== shown(message).text) {
    message.chosen = message.versions.push({ ...shown(message), text }) - 1;
  }
  held.changed();
}

/** @param {Held} held @param {Message} message */
export function remove(held, message) {
  const at = held.conversation.messages.indexOf(message);
  held.conversation.messages.splice(at, 1);
  held.changed();
  const undo = () => {
    held.conversation.messages.splice(at, 0, message);
    held.changed();
  };
  notify("Deleted the message.", { topic: newId(), action: ["Undo", undo] });
}

/**
 * @param {Held} held @param {Message} message @param {boolean} continues
 * @param {(failed: boolean) => void} ifNothingCame
 */
function write(held, message, continues, ifNothingCame) {
  const { conversation } = held;
  const version = shown(message);
  const end = conversation.messages.indexOf(message) + Number(continues);
  const lengthBefore = version.text.length + version.reasoning.length;
  const body = {
    ...settings.samplers,
    messages: chatMessages(conversation, conversation.messages.slice(0, end)),
    continue_assistant_turn: continues,
    replace_instruct_placeholders: false,
    max_tokens: settings.chatTokens || null,
  };
  /** @param {Json} choice */
  const take = ({ delta }) => {
    version.text += delta.content ?? "";
    version.reasoning += delta.reasoning_content ?? "";
    return Boolean(delta.content || delta.reasoning_content);
  };
  if (!held.reply) held.writing = message;
  return replying(
    held,
    (signal) => receive(held, "v1/chat/completions", body, signal, take),
    (failed) => {
      held.writing = null;
      if (version.text.length + version.reasoning.length > lengthBefore) return;
      ifNothingCame(failed);
      if (!(failed || held.reply?.signal.aborted)) notify("The model had nothing to add.");
    },
  );
}
