// A model's Markdown as elements. HTML in it stays text, and an image becomes a link.

import { box, copyButton, make } from "../dom.js";
import { MarkdownIt } from "../vendor/markdown.js";
import { DOMPurify } from "../vendor/sanitiser.js";

const MAX_HIGHLIGHTED_CHARACTERS = 50_000;

const parser = new MarkdownIt({ html: false, breaks: true, linkify: true }).disable("image");
// Or a file name such as main.py would become a link.
parser.linkify.set({ fuzzyLink: false });

/** @param {string} html */
const sanitised = (html) =>
  DOMPurify.sanitize(html, {
    ALLOWED_TAGS: [
      ...["p", "br", "hr", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "ul", "ol", "li"],
      ...["em", "strong", "s", "a", "code", "pre", "span"],
      ...["table", "thead", "tbody", "tr", "th", "td"],
    ],
    ALLOWED_ATTR: ["href", "class", "start", "align"],
    RETURN_DOM_FRAGMENT: true,
  }) ?? new DocumentFragment();

// The page's policy forbids the style attribute with which a cell would be aligned.
parser.core.ruler.push("align", ({ tokens }) => {
  for (const token of tokens) {
    const side = String(token.attrGet("style")).match(/^text-align:(\w+)/)?.[1];
    if (side) token.attrs = [["align", side]];
  }
});

/** @param {string} text @param {boolean} isFinished Code is highlighted only then. */
export function markdown(text, isFinished) {
  const content = sanitised(parser.render(text));
  for (const link of content.querySelectorAll("a")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  for (const block of content.querySelectorAll("pre")) {
    const code = block.querySelector("code") ?? block;
    const source = code.textContent ?? "";
    const language = code.className.replace(/^language-/, "");
    const copy = copyButton(() => source.replace(/\n$/, ""));
    const frame = box("code", box("code-head", make("span", {}, language), copy));
    block.tabIndex = 0;
    block.replaceWith(frame);
    frame.append(block);
    if (isFinished && language) highlight(code, source, language);
  }
  return content;
}

/** @param {Element} code @param {string} source @param {string} language */
async function highlight(code, source, language) {
  // With the server gone, the code stays plain.
  const loaded = await import("../vendor/highlighter.js").catch(() => null);
  if (source.length > MAX_HIGHLIGHTED_CHARACTERS || !loaded?.highlighter.getLanguage(language))
    return;
  code.replaceChildren(sanitised(loaded.highlighter.highlight(source, { language }).value));
}
