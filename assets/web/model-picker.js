// Chooses the model, on a server that loads whichever is asked for.

import { fill, make } from "./dom.js";
import { complain } from "./notices.js";
import { ask, chosen } from "./server/api.js";
import { status } from "./server/status.js";

export const picker = make("select", { className: "model", ariaLabel: "Model", hidden: true });

/** @type {string[]} */
let names = [];

function draw() {
  const current = make("option", { value: "", disabled: true }, status.model || "Choose a model");
  fill(picker, !chosen.model && current, ...names.map((x) => make("option", { value: x }, x)));
  picker.value = chosen.model;
}

async function list() {
  /** @type {{id: string, role: string}[]} */
  const models = (await ask("v1/models").catch(() => ({ data: [] }))).data;
  const listed = models.filter((x) => x.role === "text").map((x) => x.id);
  // In a folder, a loaded model is listed under a second name too.
  const files = listed.filter((name) => !name.startsWith("koboldcpp/") && name !== "inactive");
  if (JSON.stringify(files) === JSON.stringify(names)) return;
  names = files;
  draw();
}

picker.onfocus = list;
picker.onchange = async () => {
  chosen.model = picker.value;
  draw();
  // With no prompt this only loads it, after which the server tells of its context.
  await ask("api/generate", {}).catch(complain);
  await status.refresh();
};
status.addEventListener("change", () => {
  const wasHidden = picker.hidden;
  picker.hidden = !status.routes || status.state === "locked";
  if (wasHidden && !picker.hidden) list();
  if (document.activeElement !== picker) draw();
});
