// The full list of samplers. Their explanations, defaults and bounds are the server's own.

import { box, field, make } from "../dom.js";
import { ask } from "../server/api.js";
import { settings } from "../settings.js";

const GROUPS = {
  Randomness: {
    temperature: "Temperature",
    dynatemp_range: "Dynamic temperature",
    dynatemp_exponent: "Dynamic exponent",
    smoothing_factor: "Smoothing",
    smoothing_curve: "Smoothing curve",
    xtc_probability: "XTC probability",
    xtc_threshold: "XTC threshold",
    sampler_seed: "Seed",
  },
  "Cutting unlikely words": {
    top_p: "Top-p",
    top_k: "Top-k",
    min_p: "Min-p",
    top_a: "Top-a",
    tfs: "Tail-free",
    typical: "Typical",
    nsigma: "Top n-sigma",
    sampler_order: "Sampler order",
  },
  Repetition: {
    rep_pen: "Repetition penalty",
    rep_pen_range: "Penalty range",
    rep_pen_slope: "Penalty slope",
    presence_penalty: "Presence penalty",
    frequency_penalty: "Frequency penalty",
    dry_multiplier: "DRY strength",
    dry_base: "DRY base",
    dry_allowed_length: "DRY allowed length",
    dry_penalty_last_n: "DRY range",
    dry_sequence_breakers: "DRY breakers",
  },
  Steering: {
    adaptive_target: "Adaptive-p target",
    adaptive_decay: "Adaptive-p decay",
    mirostat: "Mirostat",
    mirostat_tau: "Mirostat tau",
    mirostat_eta: "Mirostat eta",
    banned_tokens: "Banned phrases",
    stop_sequence: "Stop strings",
    grammar: "Grammar",
    reasoning_effort: "Reasoning effort",
  },
};

/** @param {(samplers: Json) => void} change */
export async function samplerForms(change) {
  const { properties } = (await ask("openapi.json")).components.schemas.KoboldFields;
  /** @param {[string, string]} sampler */
  const form = ([key, name]) => {
    const schema = properties[key];
    const { control, read, hint } = controlFor(schema, settings.samplers[key]);
    control.oninput = () => {
      if (!control.checkValidity()) return;
      const { [key]: _, ...others } = settings.samplers;
      change(control.value.trim() ? { ...others, [key]: read() } : others);
    };
    return field(name, control, schema.description + hint);
  };
  return Object.entries(GROUPS).flatMap(([title, samplers]) => [
    make("h3", {}, title),
    box("grid", ...Object.entries(samplers).map(form)),
  ]);
}

/** @param {Json} schema @param {Json} value */
function controlFor(schema, value) {
  if (schema.type === "number" || schema.type === "integer") {
    const control = make("input", {
      ...{ type: "number", value: value ?? "", placeholder: schema.default },
      ...{ min: schema.minimum ?? "", max: schema.maximum ?? "" },
      step: schema.type === "integer" ? "1" : "any",
    });
    return { control, read: () => control.valueAsNumber, hint: "" };
  }
  if (schema.type === "string") {
    const control = make("textarea", { rows: 1, value: value ?? "" });
    return { control, read: () => control.value.trim(), hint: "" };
  }
  if (schema.items.type === "string") {
    const lines = /** @type {string[]} */ (value ?? []).map((line) => line.replaceAll("\n", "\\n"));
    const control = make("textarea", { rows: 2, value: lines.join("\n") });
    const read = () =>
      control.value
        .split("\n")
        .filter(Boolean)
        .map((line) => line.replaceAll("\\n", "\n"));
    return { control, read, hint: " One on each line; \\n is a line break." };
  }
  const control = make("input", { value: value?.join(", ") ?? "", pattern: "[0-6, ]*" });
  control.placeholder = "6, 0, 1, 3, 4, 2, 5";
  return { control, read: () => control.value.match(/\d/g)?.map(Number), hint: "" };
}
