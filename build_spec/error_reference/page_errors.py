"""Finds the errors that the chat page shows, in its JavaScript."""

import re
from collections.abc import Iterator
from pathlib import Path

from build_spec.error_reference.entries import Entry, Unreadable, fixed_words, placeholder

_COMMENT = re.compile(r"/\*\*.*?\*/|^\s*//[^\n]*", re.DOTALL | re.MULTILINE)
_LITERAL = r'"(?:[^"\\\n]|\\.)*"|`(?:[^`$]|\$(?!\{)|\$\{(?:[^{}`]|`[^`]*`)*\})*`'
_TOKEN = re.compile(rf"{_LITERAL}|.", re.DOTALL)
_VARIABLE = re.compile(r"\$\{((?:[^{}`]|`[^`]*`)*)\}")
_SITE = re.compile(
    r"(?<!function )\b(?:new \w*Error|failure|complain|(?P<notice>notify))\(|\bfault: "
)
_IS_PROBLEM = re.compile(r"problem: true|_PROBLEM\b")
# An error that is handed on has its entry where it is made.
_HANDED_ON = re.compile(r"\b(?:error|reason|fault|message)\b", re.IGNORECASE)
# Texts that reach the user by another way: each file, and a pattern for the code that holds them.
_ELSEWHERE = {
    "assets/web/header.js": r"(?<=\n  )(?:unloaded|stalled|failed|down|login): [^\n]+"
    r"|(?<=text\.textContent = )[^\n]+",
    "assets/web/server/api.js": r"`The server answered [^\n]+",
    "assets/web/store/database.js": r"(?s)function storageFault.*?\n}",
}


def page_errors(root: Path) -> Iterator[Entry | Unreadable]:
    folder = root / "assets" / "web"
    for file in sorted({*folder.rglob("*.js")} - {*(folder / "vendor").rglob("*.js")}):
        path = file.relative_to(root).as_posix()
        source = _COMMENT.sub(lambda x: "\n" * x[0].count("\n"), file.read_text("utf-8"))
        for site in _SITE.finditer(source):
            first, *others = _expressions(source, site.end())
            if site["notice"] and not _IS_PROBLEM.search("".join(others)):
                continue
            texts = _texts(first, source)
            yield from (Entry(path, text) for text in texts)
            if not (texts or _HANDED_ON.search(first)):
                yield Unreadable(path, source.count("\n", 0, site.start()) + 1)
        if pattern := _ELSEWHERE.get(path):
            texts = [text for code in re.findall(pattern, source) for text in _texts(code, source)]
            yield from (Entry(path, text) for text in texts)
            if not texts:
                yield Unreadable(path, 1)


def _expressions(source: str, start: int) -> list[str]:
    """Those that commas separate, from `start` to the end of the brackets or the statement."""
    expressions, depth = [""], 0
    for match in _TOKEN.finditer(source, start):
        token = match[0]
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if depth < 0 or (token == ";" and not depth):
            break
        if token == "," and not depth:
            expressions.append("")
        else:
            expressions[-1] += token
    return expressions


def _texts(code: str, source: str) -> list[str]:
    if code.strip().isupper():
        code = _constant(code.strip(), source)
    texts: list[str] = []
    end = 0
    for literal in re.finditer(_LITERAL, code):
        text = _VARIABLE.sub(lambda x: _filled(x[1], source), literal[0][1:-1])
        if texts and code[end : literal.start()].strip() == "+":
            texts[-1] += text
        else:
            texts.append(text)
        end = literal.end()
    return [text for text in texts if len(fixed_words(text)) > 1]


def _constant(name: str, source: str) -> str:
    declarations = [*re.finditer(rf"const {re.escape(name)} =", source)]
    return _expressions(source, declarations[0].end())[0] if len(declarations) == 1 else ""


def _filled(code: str, source: str) -> str:
    value = _constant(code, source).strip()
    is_fixed = re.fullmatch(_LITERAL, value) and "${" not in value
    return value[1:-1] if is_fixed else placeholder(code)
