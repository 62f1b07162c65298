// What the model is told beside the conversation itself.

import { box, button, checkbox, field, make, showDialog } from "../dom.js";
import { keysOf } from "../lore.js";
import { newLore } from "../store/format.js";

/** @typedef {import("../store/held.js").Held} Held */

/** @param {Held} held */
export function showNotes(held) {
  const isChat = held.conversation.kind === "chat";
  /** @param {"memory" | "note"} key @param {number} rows */
  const area = (key, rows) => {
    const element = make("textarea", { value: held.conversation[key], rows, dir: "auto" });
    element.oninput = () => {
      held.conversation[key] = element.value;
      held.changed();
    };
    return element;
  };
  const entries = box("entries", ...held.conversation.lore.map((entry) => entryForm(held, entry)));
  const add = () => {
    const entry = newLore();
    held.conversation.lore.push(entry);
    const form = entryForm(held, entry);
    entries.append(form);
    form.open = true;
    form.querySelector("input")?.focus();
  };
  const dialog = showDialog(
    "Notes",
    isChat
      ? field("System prompt", area("memory", 6), "Who the model is, and how it should answer.")
      : field("Memory", area("memory", 6), "Always sent first, however long the story grows."),
    field("Author's note", area("note", 2), "Sent near the end, where it steers the most."),
    make("h3", {}, "World info"),
    make("small", {}, "An entry is sent while one of its keywords is in the latest text."),
    entries,
    box("row", button("Add an entry", add)),
  );
  // Its fields would write into the conversation as it was before.
  const { lore } = held.conversation;
  const closeIfOutdated = () => {
    const { memory, note } = held.conversation;
    const [first, second] = dialog.querySelectorAll("textarea");
    if (lore !== held.conversation.lore || first.value !== memory || second.value !== note)
      dialog.close();
  };
  held.addEventListener("replaced", closeIfOutdated);
  dialog.addEventListener("close", () => held.removeEventListener("replaced", closeIfOutdated));
  dialog.querySelector("textarea")?.focus();
}

/** @param {Held} held @param {LoreEntry} entry */
function entryForm(held, entry) {
  const summary = make("summary");
  const name = () => {
    const called = entry.always ? "Always" : entry.keys.join(", ") || "No keywords";
    summary.textContent = called + (entry.enabled ? "" : " (off)");
  };
  /** @param {Partial<LoreEntry>} changes */
  const change = (changes) => {
    Object.assign(entry, changes);
    name();
    held.changed();
  };
  /** @param {"keys" | "alsoKeys"} key */
  const keywords = (key) => {
    const input = make("input", { value: entry[key].join(", "), dir: "auto" });
    input.oninput = () => change({ [key]: keysOf(input.value) });
    return input;
  };
  const text = make("textarea", { value: entry.text, rows: 3, dir: "auto" });
  text.oninput = () => change({ text: text.value });
  const remove = () => {
    const { lore } = held.conversation;
    const at = lore.indexOf(entry);
    lore.splice(at, 1);
    held.changed();
    const undo = button("Undo", () => {
      lore.splice(at, 0, entry);
      held.changed();
      gone.replaceWith(form);
      summary.focus();
    });
    const gone = box("row", make("small", {}, `Deleted: ${summary.textContent}`), undo);
    form.replaceWith(gone);
    undo.focus();
  };
  const form = make(
    "details",
    { className: "entry" },
    summary,
    field("Keywords", keywords("keys"), "Separated by commas."),
    field("Only together with", keywords("alsoKeys"), "If you give any, one must occur too."),
    field("Text", text),
    box(
      "row",
      checkbox("On", entry.enabled, (enabled) => change({ enabled })),
      checkbox("Always send", entry.always, (always) => change({ always })),
      checkbox("Match case", entry.matchCase, (matchCase) => change({ matchCase })),
      button("Delete", remove),
    ),
  );
  name();
  return form;
}
