// Exporting, keeping on the server, and deleting.

import { box, button, counted, make, showDialog } from "../dom.js";
import { exportsOf } from "../files/exporting.js";
import { notify } from "../notices.js";
import { status } from "../server/status.js";
import { library } from "../store/library.js";
import { putOnServer, removeFromServer } from "../store/remote.js";
import { showPreview } from "./preview.js";

/** @typedef {[name: string, help: string, action: () => unknown]} Choice */

export function showMenu() {
  const held = library.current;
  const { conversation } = held;
  const keep = async () => {
    await putOnServer(held);
    notify("It is kept on the server, and opens on any device that can reach that.");
  };
  /** @type {Choice} */
  const onServer = conversation.server
    ? ["Take off the server", "It stays in this browser.", () => removeFromServer(held)]
    : ["Keep on the server", "To open it on another device, such as a phone.", keep];
  showChoices(`This ${conversation.kind}`, [
    ["What is sent", "The exact text of the next request.", () => showPreview(conversation)],
    ["Export", "As a file.", () => showChoices("Export", exportsOf([conversation]))],
    ...(status.keepsStories || conversation.server ? [onServer] : []),
    ["Delete", "You can undo it.", () => library.deleteCurrent()],
  ]);
}

export async function showExportOfAll() {
  const all = await library.all();
  if (all.length) showChoices(`Export ${counted(all.length, "conversation")}`, exportsOf(all));
  else notify("There is nothing to export yet.");
}

/** @param {string} title @param {Choice[]} choices */
function showChoices(title, choices) {
  const buttons = choices.map(([name, help, action]) => {
    const choose = () => {
      dialog.close();
      return action();
    };
    const element = button(name, choose, { ariaLabel: name, title: help });
    element.append(make("small", {}, help));
    return element;
  });
  const dialog = showDialog(title, box("menu", ...buttons));
  dialog.classList.add("narrow");
  buttons[0].focus();
}
