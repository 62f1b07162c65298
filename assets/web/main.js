// Puts the page together, and shows whichever conversation is open.

import { CharacterView } from "./characters/view.js";
import { isImage } from "./chat/composer.js";
import { ChatView } from "./chat/view.js";
import { box, fill, hasTouchScreen, isComposing, make, throttled } from "./dom.js";
import { importFiles, openPreloaded } from "./files/importing.js";
import { banner, drawer, drawHeader, header } from "./header.js";
import { complain, notices, notify } from "./notices.js";
import { status } from "./server/status.js";
import { takePasswordFromLink } from "./settings.js";
import { sidebar } from "./sidebar.js";
import { storageFault } from "./store/database.js";
import { library } from "./store/library.js";
import { synchronise } from "./store/sync.js";
// Not on demand: by then the server may be gone.
import { StoryView } from "./story/view.js";

const FIGURES_EVERY_MS = 250;
const VIEWS = { chat: ChatView, story: StoryView, character: CharacterView };

const stage = box("stage");
const main = make("main", {}, header, banner, notices, stage);
const shade = make("div", { className: "shade", onclick: () => showDrawer(false) });
let viewEnd = new AbortController();
/** @type {ChatView | StoryView | CharacterView} */
let view;

/** @param {boolean} isOpen */
function showDrawer(isOpen) {
  document.body.classList.toggle("drawer-open", isOpen);
  drawer.ariaExpanded = String(isOpen);
  const hadFocus = sidebar.contains(document.activeElement);
  if (isOpen !== main.inert) (isOpen ? sidebar.firstElementChild : banner)?.after(notices);
  main.inert = isOpen;
  if (isOpen) sidebar.querySelector("button")?.focus();
  else if (hadFocus) drawer.focus();
}

function focusView() {
  if (!hasTouchScreen()) view.focus();
}

function showCurrent() {
  const held = library.current;
  viewEnd.abort();
  viewEnd = new AbortController();
  const { signal } = viewEnd;
  view = new VIEWS[held.conversation.kind](held, signal);
  fill(stage, view.element);
  view.draw();
  showDrawer(false);
  focusView();
  drawHeader();
  held.addEventListener("grew", throttled(drawHeader, FIGURES_EVERY_MS), { signal });
  for (const name of ["ended", "edited", "replaced", "forked"]) {
    held.addEventListener(name, drawHeader, { signal });
  }
  catchUpWithServer();
}

function catchUpWithServer() {
  const isCutOff = ["connecting", "down", "locked", "refused", "login"].includes(status.state);
  if (!document.hidden && !isCutOff) synchronise();
}

/** @param {DragEvent} event */
function takeDrop(event) {
  const files = [...(event.dataTransfer?.files ?? [])];
  if (!files.length) return;
  event.preventDefault();
  event.stopPropagation();
  const target = event.target instanceof Element ? event.target : null;
  /** Cards and exports are imported, unless they are dropped right on the message. @param {File} file */
  const goesWithMessage = (file) =>
    isImage(file) ? status.sees : !/\.(jsonl?|charx)$/i.test(file.name);
  const attaches =
    target?.closest(".composer") || (stage.contains(target) && files.every(goesWithMessage));
  if (view instanceof ChatView && attaches) view.attach(files);
  else importFiles(files);
}

drawer.onclick = () => showDrawer(true);
matchMedia("(max-width: 50rem)").onchange = () => showDrawer(false);
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || isComposing(event) || document.querySelector("dialog")) return;
  if (main.inert) showDrawer(false);
  else if (!event.defaultPrevented) library.current.reply?.abort();
});
addEventListener("dragover", (event) => {
  if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
});
addEventListener("drop", takeDrop, { capture: true });
addEventListener("hashchange", () =>
  takePasswordFromLink() ? status.refresh() : library.open(location.hash.slice(1)),
);
addEventListener("unhandledrejection", ({ reason }) =>
  complain(reason instanceof DOMException ? storageFault(reason) : reason),
);
addEventListener("error", ({ error }) => {
  if (error)
    complain(
      `The page hit an internal error: ${error}. What you wrote is kept. Reload if it recurs.`,
    );
});
addEventListener("focus", catchUpWithServer);
document.addEventListener("visibilitychange", catchUpWithServer);
for (const place of [notices, banner]) place.addEventListener("vacated", focusView);
library.addEventListener("opened", showCurrent);
library.addEventListener("chosen", () => showDrawer(false));
status.addEventListener("change", () => {
  catchUpWithServer();
  if (status.state === "ok") openPreloaded();
});

fill(document.body, sidebar, shade, main);
try {
  await library.start();
} catch (error) {
  library.begin("chat");
  notify(`Nothing can be saved. ${storageFault(error)}`, { topic: "storage", problem: true });
}
status.refresh();
