// A chat. Only its latest messages are on the page, until the user asks for earlier ones.

import { box, button, hasTouchScreen, make, throttled } from "../dom.js";
import { status } from "../server/status.js";
import { player } from "../speech/player.js";
import { Composer } from "./composer.js";
import { MessageView } from "./message.js";

const PAGE = 50;
const DRAW_EVERY_MS = 60;
const NEAR_THE_END_PX = 60;

export class ChatView {
  #held;
  #composer;
  /** @type {Map<Message, MessageView>} */
  #views = new Map();
  #wanted = PAGE;
  #follows = true;
  #earlier = button("", () => this.#showEarlier(), { className: "earlier" });
  #welcome = box(
    "welcome",
    make("h2", {}, "Ask anything"),
    make("p", {}, "The model runs on your own hardware, and the chat is saved as you go."),
  );
  #list = box("messages");
  #scroller = make(
    "section",
    { className: "scroller", tabIndex: 0, ariaLabel: "Messages" },
    this.#welcome,
    this.#earlier,
    this.#list,
  );
  #announcer = make("div", { className: "unseen", ariaLive: "polite" });

  /** @param {import("../store/held.js").Held} held @param {AbortSignal} signal Ends the view. */
  constructor(held, signal) {
    this.#held = held;
    this.#composer = new Composer(held, signal);
    this.element = box("chat", this.#scroller, this.#composer.element, this.#announcer);
    /** @param {string} name @param {() => void} react */
    const on = (name, react) => held.addEventListener(name, react, { signal });
    on(
      "grew",
      throttled(() => this.#drawMessages(), DRAW_EVERY_MS),
    );
    on("began", () => {
      this.#follows ||= held.writing === held.conversation.messages.at(-1);
      this.#announcer.textContent = "";
      // The button that began it is about to be hidden.
      const hadFocus = document.activeElement?.closest(".actions");
      this.draw();
      if (hadFocus) this.#takeFocus();
    });
    on("ended", () => {
      this.draw();
      this.#announcer.textContent = "The reply has ended.";
    });
    on("edited", () => this.draw());
    on("replaced", () => this.draw());
    status.addEventListener("change", () => this.draw(), { signal });
    player.addEventListener("change", () => this.#drawMessages(), { signal });
    signal.addEventListener("abort", () => player.stop());
    this.#watchScrolling(signal);
  }

  focus() {
    this.#composer.focus();
  }

  /** @param {File[]} files */
  attach(files) {
    return this.#composer.attach(files);
  }

  draw() {
    this.element.classList.toggle("busy", this.#held.reply !== null);
    this.#composer.draw();
    this.#drawMessages();
  }

  #takeFocus() {
    if (hasTouchScreen()) this.#scroller.focus({ preventScroll: true });
    else this.focus();
  }

  #drawMessages() {
    const { messages } = this.#held.conversation;
    const visible = messages.slice(-this.#wanted);
    const hidden = messages.length - visible.length;
    this.#welcome.hidden = messages.length > 0;
    this.#earlier.hidden = !hidden;
    this.#earlier.textContent = `Show earlier messages (${hidden.toLocaleString()})`;
    const wanted = new Set(visible);
    for (const [message, view] of this.#views) {
      if (wanted.has(message)) continue;
      if (view.element.contains(document.activeElement)) this.#takeFocus();
      if (player.message === message) queueMicrotask(() => player.stop());
      view.element.remove();
      this.#views.delete(message);
    }
    let next = this.#list.firstElementChild;
    for (const message of visible) {
      const view = this.#views.get(message) ?? new MessageView(this.#held, message);
      this.#views.set(message, view);
      view.draw();
      if (view.element === next) next = next.nextElementSibling;
      else this.#list.insertBefore(view.element, next);
    }
    this.#follow();
  }

  #showEarlier() {
    const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    this.#wanted += PAGE;
    this.#follows = false;
    this.#drawMessages();
    this.#scroller.scrollTop = this.#scroller.scrollHeight - fromEnd;
  }

  #follow() {
    if (this.#follows) this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  /** @param {AbortSignal} signal */
  #watchScrolling(signal) {
    const scroller = this.#scroller;
    let lastTop = 0;
    scroller.onscroll = () => {
      const below = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
      const wentUp = scroller.scrollTop < lastTop && below > 2;
      lastTop = scroller.scrollTop;
      if (wentUp) this.#follows = false;
      else if (below < NEAR_THE_END_PX) this.#follows = true;
      if (wentUp && lastTop < NEAR_THE_END_PX && !this.#earlier.hidden) this.#showEarlier();
    };
    // Images, highlighting and a phone's keyboard all change sizes later.
    const sizes = new ResizeObserver(() => this.#follow());
    sizes.observe(scroller);
    sizes.observe(this.#list);
    signal.addEventListener("abort", () => sizes.disconnect());
  }
}
