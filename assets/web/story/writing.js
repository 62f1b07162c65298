// Has the model go on with a story.

import { notify } from "../notices.js";
import { receive, replying } from "../server/replies.js";
import { settings } from "../settings.js";
import { joined, storyPrompt } from "./prompt.js";

const ALTERNATIVES = 6;

/**
 * Writes on from `from`, after `chosen`. What stood there goes only once something has come.
 * @param {import("../store/held.js").Held} held @param {number} from @param {string} chosen
 */
export function writeOn(held, from, chosen = "") {
  const { conversation } = held;
  const text = conversation.text.slice(0, from) + chosen;
  const freshFrom = chosen ? conversation.fresh[0] : from;
  let hasBegun = false;
  const begin = () => {
    hasBegun = true;
    conversation.replaced = conversation.text.slice(freshFrom);
    conversation.text = text;
    conversation.fresh = [freshFrom, text.length];
    held.chances = held.chances.filter(({ at }) => at >= freshFrom && at <= from - Number(!chosen));
    const branched = chosen && held.chances.at(-1);
    if (branched) {
      const { top_logprobs } = branched.chance;
      const taken = top_logprobs.find(({ token }) => token === chosen);
      branched.chance = { ...branched.chance, ...taken, top_logprobs };
    }
  };
  /** @param {Json} choice */
  const take = (choice) => {
    // The editor knows only one kind of line ending.
    const piece = choice.text.replaceAll("\r", "");
    if (!piece) return false;
    if (!hasBegun) begin();
    const chance = choice.logprobs?.content[0];
    if (chance)
      held.chances.push({ at: conversation.text.length, chance: { ...chance, token: piece } });
    conversation.text += piece;
    conversation.fresh[1] += piece.length;
    return true;
  };
  return replying(
    held,
    async (signal) => {
      const { parts, replyTokens } = await storyPrompt({ ...conversation, text }, signal);
      const body = {
        ...settings.samplers,
        prompt: joined(parts),
        max_tokens: replyTokens,
        replace_instruct_placeholders: false,
        logprobs: settings.alternatives ? ALTERNATIVES : null,
      };
      await receive(held, "v1/completions", body, signal, take);
      if (hasBegun) return;
      if (chosen) begin();
      notify("The model ended the story here. Write a few more words, or press Continue again.");
    },
    () => {},
  );
}
