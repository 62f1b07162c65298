// The tokens of the latest part, and what the model weighed in place of each.

import { box, button, fill, make } from "../dom.js";
import { tokensOf } from "./tokens.js";
import { branch } from "./writing.js";

/** @typedef {import("./tokens.js").Token} Token */

const UNSURE = 0.1;

/** @param {string} token */
const visible = (token) =>
  token.replace(/\n/g, "↵").replace(/^ +$/, (gap) => "␣".repeat(gap.length));

/** @param {Chance} chance */
const percent = ({ logprob }) =>
  Math.exp(logprob).toLocaleString(undefined, { style: "percent", maximumSignificantDigits: 2 });

export class Alternatives {
  #held;
  #tokens = make("div", { className: "tokens", role: "toolbar", ariaLabel: "The latest tokens" });
  #choices = make("div", { className: "choices", role: "group", ariaLabel: "Alternatives" });
  element = box("alternatives", this.#tokens, this.#choices);

  /** @param {import("../store/held.js").Held} held */
  constructor(held) {
    this.#held = held;
    this.#tokens.onkeydown = ({ key, target }) => {
      const token = /** @type {Element} */ (target);
      const next = {
        ArrowLeft: token.previousElementSibling,
        ArrowRight: token.nextElementSibling,
      }[key];
      if (next instanceof HTMLElement) next.focus();
    };
  }

  draw() {
    const { conversation, reply } = this.#held;
    const tokens = reply ? [] : tokensOf(conversation);
    fill(this.#tokens, ...tokens.map((token, number) => this.#token(token, number)));
    const hint = tokens.length
      ? "Pick a token to see its alternatives. Tokens that the model was unsure of are shaded."
      : "The tokens of the next part that the model writes will show here.";
    fill(this.#choices, make("small", {}, hint));
  }

  /** @param {Token} token @param {number} number */
  #token(token, number) {
    const { chance } = token;
    const pick = () => {
      for (const other of this.#tokens.querySelectorAll("button")) {
        other.ariaPressed = String(other === element);
        other.tabIndex = other === element ? 0 : -1;
      }
      fill(this.#choices, ...chance.top_logprobs.map((other) => this.#choice(token, other)));
    };
    const className = Math.exp(chance.logprob) < UNSURE ? "unsure" : "";
    const tabIndex = number ? -1 : 0;
    const element = button(visible(chance.token), pick, {
      className,
      tabIndex,
      title: percent(chance),
    });
    return element;
  }

  /** @param {Token} token @param {Chance} chance */
  #choice(token, chance) {
    // A part of a character cannot stand in a text.
    const disabled = !chance.token || /[\ufffd\r]/.test(chance.token);
    const choice = button(visible(chance.token), () => branch(this.#held, token, chance), {
      disabled,
      title: "Go on from this one",
    });
    choice.append(make("small", {}, percent(chance)));
    return choice;
  }
}
