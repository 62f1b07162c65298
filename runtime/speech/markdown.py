"""The words of a Markdown text, without the marks that are only for the eye.

A repeat that can fail is bounded or possessive, so that time is linear on any input.
"""

import html
import re
from collections.abc import Iterator

_LINE = re.compile(r"[^\n\r\u2028\u2029]*+(?:\r\n|[\n\r\u2028\u2029]|\Z)")
_FENCE = re.compile(r"[\s>]*+(?:(?:[-*+]|\d{1,3}[.)])\s++)?(`{3,}+(?![^`]*+`)|~{3,}+)")
_BLOCK_MARKS = re.compile(r"(?:\s++|>|#{1,6}(?=\s)|[-*+•](?=\s)|\[[ xX]\](?=\s))*+")
_ITEM_NUMBER = re.compile(r"(\d{1,3})[.)]\s++")
_LINK_DEFINITION = re.compile(r"\[[^\]^]{1,100}\]:\s*+<?(?:https?://|[/#])")
_HTML_TAGS = (
    "a|abbr|b|big|blockquote|body|center|cite|code|dd|del|details|div|dl|dt|em|font|h[1-6]|head"
    "|hr|html|i|img|ins|kbd|li|mark|ol|p|pre|q|s|small|span|strike|strong|sub|summary|sup|table"
    "|tbody|td|th|thead|tr|u|ul"
)
_TARGET = r"\((?:[^()]|\([^()]{0,100}+\)){0,2000}+\)"
_INLINE = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        # A terminal's colours, in text that another program has piped.
        (r"\x1b\[[\d;]{0,40}+m", ""),
        (r"<((?:https?://|mailto:)[^<>\s]++|[^<>\s@]++@[^<>\s]++)>", r"\1"),
        (r"(?i)<(?:br|/p|/div|/li|/td|/th|/h[1-6])\s?/?>", " "),
        # With words after its name, only a known tag is one: "a <b and c> d" is rarer than HTML.
        (rf"(?i)</?(?:(?:{_HTML_TAGS})\s[^<>]*+|[a-z][\w-]*+(?:\s[\w-]++=[^<>]*+|\s?/)?)>", ""),
        (r"\[\^[^\[\]]{1,20}\]:?|(?<=[a-z.,]{2})\[\d{1,3}\]", ""),
        (rf"!\[[^\[\]]*+\]{_TARGET}", ""),
        (rf"\[([^\[\]]*+)\](?:{_TARGET}|\[[^\[\]]{{0,100}}+\])", r"\1"),
        (r"(?<=\d)( ?)\*\1(?=\d)", " \N{MULTIPLICATION SIGN} "),
        (r"\\(?=[^\w\s]|_)", ""),
        (r"(?<=[^\W_])_(?=[^\W_])", " "),
        (r"[*_`]++|~(?!\$?\d)|~(?<=~~)", ""),
        (r"(?<!\S)#++\s*+$", ""),
        # Emoji, with their joiners and modifiers; dingbats, box drawing and invisible characters.
        (
            r"[\U0001f000-\U0001faff\u2300-\u23ff\u2500-\u27bf\u2b00-\u2bff\ud800-\udfff]++"
            r"|(?<!\S)[:;]-?[()DP](?!\S)|[\x00-\x1f\x7f-\x9f]++",
            " ",
        ),
        (r"[\u00ad\u200b\u2060\u20e3\ufe0e\ufe0f\ufeff\U000e0000-\U000e007f]++", ""),
        (r"(?<![^\W\d])\u200d", ""),
    )
)
_ENTITY = re.compile(r"&#?\w{1,10};")
_HIDDEN_START = re.compile(r"(?i)<!--|<(script|style|think|thinking)\b")
_SPACE_BEFORE_MARK = re.compile(r" (?=[,.;:!?]++(?: |$))")


def plain_blocks(text: str) -> Iterator[str]:
    """Each paragraph, heading, list item or table row, as one line."""
    lines: list[str] = []
    for line in _outside_code(text):
        words, starts_block = _plain_line(line)
        # A model's single line break is meant. One in wrapped prose falls within a sentence.
        is_wrapped = bool(lines) and not starts_block and words[:1].islower()
        if lines and not is_wrapped:
            yield " ".join(lines)
            lines = []
        if any(character.isalnum() for character in words):
            lines.append(words)
    if lines:
        yield " ".join(lines)


def _outside_code(text: str) -> Iterator[str]:
    fence = ""
    hidden_end: re.Pattern[str] | None = None
    for match in _LINE.finditer(text):
        line = match[0].rstrip()
        marks = None if hidden_end else _FENCE.match(line)
        if fence:
            if marks and marks[1].startswith(fence) and marks.end() == len(line):
                fence = ""
        elif marks:
            fence = marks[1]
            yield ""
        else:
            line, hidden_end = _without_hidden_html(line, hidden_end)
            yield line


def _without_hidden_html(
    line: str, end: re.Pattern[str] | None
) -> tuple[str, re.Pattern[str] | None]:
    """Drops comments, scripts, styles and thinking. `end` closes one that is still open."""
    shown, position = [], 0
    while found := (end or _HIDDEN_START).search(line, position):
        if end:
            end = None
        else:
            shown.append(line[position : found.start()])
            end = re.compile(f"(?i)</{found[1].lower()}>" if found[1] else "-->")
        position = found.end()
    return "".join(shown) + ("" if end else line[position:]), end


def _plain_line(line: str) -> tuple[str, bool]:
    marks = _BLOCK_MARKS.match(line)
    assert marks
    line = line[marks.end() :]
    starts_block = bool(marks[0].strip("> \t"))
    if _LINK_DEFINITION.match(line):
        return "", True
    if number := _ITEM_NUMBER.match(line):
        # Later text may refer to an item by its number.
        line, starts_block = f"{number[1]}: {line[number.end() :]}", True
    for pattern, replacement in _INLINE:
        line = pattern.sub(replacement, line)
    if "|" in line:
        starts_block = True
        line = ", ".join(cell.strip() for cell in line.split("|") if cell.strip(" :-"))
    line = _ENTITY.sub(lambda entity: html.unescape(entity[0]), line)
    return _SPACE_BEFORE_MARK.sub("", " ".join(line.split())), starts_block
