// The settings that most people need, with the samplers behind them.

import { box, button, field, fill, make, showDialog } from "../dom.js";
import { messageOf } from "../notices.js";
import { status } from "../server/status.js";
import { changeSettings, PRESETS, settings } from "../settings.js";
import { samplerForms } from "./samplers.js";

export function showSettings() {
  const list = box("samplers");
  const samplers = make("details", {}, make("summary", {}, "All samplers"), list);
  const custom = make("small", { hidden: Boolean(settings.preset) }, "Your own values are in use.");
  const drawSamplers = async () => {
    if (!samplers.open) return;
    const forms = await samplerForms((values) => {
      changeSettings({ preset: "", samplers: values });
      custom.hidden = false;
      for (const radio of presets.querySelectorAll("input")) radio.checked = false;
    }).catch((error) => [messageOf(error)]);
    fill(list, make("small", {}, "An empty field leaves the value to the server."), ...forms);
  };
  samplers.ontoggle = drawSamplers;
  const choices = Object.entries(PRESETS).map(([preset, { help, values }]) => {
    const radio = make("input", {
      type: "radio",
      name: "preset",
      checked: settings.preset === preset,
    });
    radio.onchange = () => {
      changeSettings({ preset, samplers: { ...values } });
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
      field("Longest chat reply", length("chatTokens", 0), "In tokens. 0 lets the model decide."),
      field("Story step", length("storyTokens", 1), "How many tokens Continue writes."),
      field("Your name", userName(), "What a character calls you."),
      field("Theme", theme()),
    ),
    samplers,
    settings.password && box("row", forget),
  );
}

/** @param {"chatTokens" | "storyTokens"} key @param {number} least */
function length(key, least) {
  const [min, value] = [String(least), String(settings[key])];
  const input = make("input", { type: "number", required: true, min, value });
  input.oninput = () => input.checkValidity() && changeSettings({ [key]: input.valueAsNumber });
  return input;
}

function userName() {
  const input = make("input", { value: settings.userName, dir: "auto" });
  input.oninput = () => changeSettings({ userName: input.value.trim() || "User" });
  return input;
}

function theme() {
  const names = { system: "The system's", light: "Light", dark: "Dark" };
  const options = Object.entries(names).map(([value, name]) => make("option", { value }, name));
  const select = make("select", {}, ...options);
  select.value = settings.theme;
  select.onchange = () => changeSettings({ theme: select.value });
  return select;
}
