// The list of conversations.

import { showExportOfAll } from "./dialogs/manage.js";
import { showSettings } from "./dialogs/settings.js";
import { box, button, fill, make, throttled } from "./dom.js";
import { importFiles } from "./files/importing.js";
import { status } from "./server/status.js";
import { everything, stored, summaries } from "./store/database.js";
import { library } from "./store/library.js";
import { download, slots } from "./store/remote.js";

const DRAW_EVERY_MS = 200;

const search = make("input", { type: "search", placeholder: "Search", ariaLabel: "Search" });
const list = make("ul");
const picker = make("input", { type: "file", multiple: true, hidden: true });
/** @type {import("./store/remote.js").Slot[]} */
let onServer = [];
/** The ids that the search has found. @type {Set<string> | null} */
let found = null;
let drawn = "";

export const sidebar = make(
  "nav",
  { ariaLabel: "Conversations", id: "sidebar" },
  box("brand", make("img", { src: "web/icon.svg", alt: "" }), "Pannier"),
  box(
    "row",
    button("New chat", () => library.begin("chat")),
    button("New story", () => library.begin("story")),
  ),
  search,
  list,
  box(
    "row foot",
    button("Import", () => picker.click(), { title: "A card, a story or an export" }),
    button("Export all", showExportOfAll),
    button("Settings", showSettings),
  ),
  picker,
);

async function draw() {
  // Where storage is off, the start has said so.
  const here = await summaries().catch(() => []);
  const wanted = search.value.trim().toLowerCase();
  const elsewhere = onServer.filter(({ id }) => id && !here.some((each) => each.id === id));
  const rows = [
    ...here
      .filter(({ id, title }) => !found || found.has(id) || title.toLowerCase().includes(wanted))
      .map(({ id, title, kind, onServer }) => ({ id, title, kind, onServer, slot: -1 })),
    ...elsewhere
      .filter(({ title }) => title.toLowerCase().includes(wanted))
      .map(({ id, title, kind, slot }) => ({ id, title, kind, onServer: true, slot })),
  ];
  const current = library.current.conversation.id;
  const state = JSON.stringify([rows, current, wanted]);
  if (state === drawn) return;
  drawn = state;
  const focused = list.contains(document.activeElement) && document.activeElement?.id;
  const items = rows.map(({ id, title, kind, onServer, slot }) => {
    const open = async () => (slot < 0 ? library.open(id) : library.restore(await download(slot)));
    const item = button("", open, {
      id: `open-${id}`,
      ariaCurrent: id === current ? "true" : null,
    });
    const facts = `${kind === "story" ? "Story" : "Chat"}${onServer ? " · on the server" : ""}`;
    item.append(make("span", { dir: "auto" }, title), make("small", {}, facts));
    return make("li", {}, item);
  });
  const nothing = wanted ? "Nothing holds those words." : "Your chats and stories will be here.";
  fill(list, ...(items.length ? items : [make("li", { className: "muted" }, nothing)]));
  if (focused) document.getElementById(focused)?.focus();
}

async function searchTexts() {
  const typed = search.value;
  const words = typed.toLowerCase().split(/\s+/).filter(Boolean);
  const ids = new Set();
  for await (const { id, title, text, messages } of words.length ? everything() : []) {
    if (search.value !== typed) return;
    const said = messages.flatMap(({ versions }) => versions.map((version) => version.text));
    const whole = [title, text, ...said].join("\n").toLowerCase();
    if (words.every((word) => whole.includes(word))) ids.add(id);
  }
  found = words.length ? ids : null;
  draw();
}

export async function listServer() {
  const isListed = status.keepsStories && status.state !== "locked";
  onServer = isListed ? await slots().catch(() => onServer) : [];
  draw();
}

search.oninput = throttled(searchTexts, DRAW_EVERY_MS);
picker.onchange = async () => {
  await importFiles(picker.files ?? []);
  picker.value = "";
};
stored.addEventListener("change", throttled(draw, DRAW_EVERY_MS));
library.addEventListener("opened", () => {
  draw();
  listServer();
});
