// The settings that most people need, with the samplers behind them.

import { box, button, checkbox, field, fill, make, showDialog } from "../dom.js";
import { messageOf } from "../notices.js";
import { status } from "../server/status.js";
import { changeSampler, changeSettings, choosePreset, PRESETS, settings } from "../settings.js";
import { synchronise } from "../store/sync.js";
import { checkedField, commitAtClosing, numberInput, numberOf } from "./fields.js";
import { whoCanRead } from "./manage.js";
import { samplerForms } from "./samplers.js";

const MOST_TOKENS = 1_000_000;

export function showSettings() {
  const list = box("samplers");
  const samplers = make("details", {}, make("summary", {}, "All samplers"), list);
  const custom = make("small", { hidden: Boolean(settings.preset) }, "Your own values are in use.");
  const drawSamplers = async () => {
    if (!samplers.open) return;
    const forms = await samplerForms((key, value) => {
      changeSampler(key, value);
      if (settings.preset) return;
      custom.hidden = false;
      for (const radio of presets.querySelectorAll("input")) radio.checked = false;
    }).catch((error) => [messageOf(error)]);
    fill(list, make("small", {}, "An empty field leaves the value to the server."), ...forms);
  };
  samplers.ontoggle = drawSamplers;
  const choices = Object.entries(PRESETS).map(([preset, { help }]) => {
    const radio = make("input", {
      type: "radio",
      name: "preset",
      checked: settings.preset === preset,
    });
    radio.onchange = () => {
      choosePreset(preset);
      custom.hidden = true;
      drawSamplers();
    };
    return make(
      "label",
      { className: "preset" },
      radio,
      make("b", {}, preset),
      make("small", {}, help),
    );
  });
  const presets = make(
    "fieldset",
    {},
    make("legend", {}, "Style"),
    box("grid", ...choices),
    custom,
  );
  const forget = button("Forget the server's password", () => {
    changeSettings({ password: "" });
    status.refresh();
    dialog.close();
  });
  const dialog = showDialog(
    "Settings",
    presets,
    box(
      "grid",
      length("Longest chat reply", "chatTokens", 0, "In tokens. 0 lets the model decide."),
      length("Story step", "storyTokens", 1, "How many tokens Continue writes."),
      text("Your name", "userName", make("input"), "What a character calls you."),
      field("Theme", theme()),
    ),
    text("Your persona", "persona", make("textarea"), "What every character knows about you."),
    keepingAll(),
    samplers,
    settings.password && box("row", forget),
  );
  commitAtClosing(dialog);
}

/** @param {string} name @param {"chatTokens" | "storyTokens"} key @param {number} minimum @param {string} help */
function length(name, key, minimum, help) {
  return checkedField(name, numberInput(settings[key]), help, (typed) =>
    changeSettings({ [key]: numberOf(typed, { type: "integer", minimum, maximum: MOST_TOKENS }) }),
  );
}

/** @param {string} name @param {"userName" | "persona"} key
 * @param {HTMLInputElement | HTMLTextAreaElement} control @param {string} help */
function text(name, key, control, help) {
  Object.assign(control, { value: settings[key], dir: "auto" });
  return checkedField(name, control, help, (typed) => {
    if (key === "userName" && !typed.trim()) throw new Error("It cannot be empty.");
    changeSettings({ [key]: typed.trim() });
  });
}

function keepingAll() {
  const name = "Keep all conversations on the server";
  const switched = checkbox(name, settings.keepsAllOnServer, (keepsAllOnServer) => {
    changeSettings({ keepsAllOnServer });
    synchronise();
  });
  const canKeep = status.keepsStories || settings.keepsAllOnServer;
  for (const input of switched.querySelectorAll("input")) input.disabled = !canKeep;
  const help = status.keepsStories
    ? `${whoCanRead()} If you switch this off, what has been sent stays there.`
    : "This needs a server that was started with --savedatafile.";
  return box("field", switched, make("small", {}, help));
}

function theme() {
  const names = { system: "The system's", light: "Light", dark: "Dark" };
  const options = Object.entries(names).map(([value, name]) => make("option", { value }, name));
  const select = make("select", {}, ...options);
  select.value = settings.theme;
  select.onchange = () => changeSettings({ theme: select.value });
  return select;
}
