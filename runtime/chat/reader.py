"""Sorts a reply, as it streams, into reasoning, words and tool calls."""

from collections.abc import Callable, Sequence

from runtime.chat.conversation import Call, Part, Thought, Tool, Words
from runtime.chat.families.family import Family
from runtime.chat.marks import split_at_mark

THINKING_MARKS = {
    "<think>": "</think>",
    "[THINK]": "[/THINK]",
    "<seed:think>": "</seed:think>",
    "<|channel>thought": "<channel|>",
}


def open_thought(prompt: str) -> str:
    """The mark with which a template has begun the reasoning for the model, if it has."""
    end = prompt[-200:].rstrip()
    return next((mark for mark in THINKING_MARKS if end.endswith(mark)), "")


class ReplyReader:
    """What looks like a call, but cannot be read as one, is passed on as words."""

    def __init__(self, family: Family | None, tools: Sequence[Tool], sorts_thoughts: bool) -> None:
        self._family, self._tools = family if tools else None, tools
        self._thought_marks = list(THINKING_MARKS) if sorts_thoughts else []
        self._held = self._thought_end = ""
        self._parts: list[Part] = []
        # Each takes what it can from the held text, and says whether another should go on.
        self._state: Callable[[], bool] = self._at_start
        self._searched = 0
        self._skips_space = False

    def add(self, text: str) -> list[Part]:
        self._held += text
        while self._state():
            pass
        parts, self._parts = self._parts, []
        return parts

    def finish(self) -> list[Part]:
        held, self._held = self._held, ""
        if self._state == self._in_call:
            assert self._family
            return [*self._calls_in(held)] or [Words(self._family.opening + held)]
        if self._state == self._in_thought:
            return [Thought(held.rstrip())] if held.strip() else []
        return [Words(held)] if held else []

    def _at_start(self) -> bool:
        """Reasoning counts only here. Later, its marks are being talked about."""
        before, mark, rest = split_at_mark(self._held, self._thought_marks)
        if before.strip():
            self._state = self._before_words
        elif mark:
            self._held, self._thought_end, self._skips_space = rest, THINKING_MARKS[mark], True
            self._state = self._in_thought
        return bool(before.strip() or mark)

    def _in_thought(self) -> bool:
        if found := self._pass_on(Thought, [self._thought_end]):
            self._state = self._before_words
        return found

    def _before_words(self) -> bool:
        if not (start := self._held.lstrip()):
            self._held *= not self._skips_space
            return False
        is_bare_call = self._family and not self._family.opening and start.startswith("{")
        self._state = self._in_call if is_bare_call else self._in_words
        return True

    def _in_words(self) -> bool:
        opening = self._family.opening if self._family else ""
        if found := self._pass_on(Words, [opening] if opening else []):
            self._state, self._searched = self._in_call, 0
        return found

    def _in_call(self) -> bool:
        assert self._family
        closing = self._family.closing
        # The closing mark may also stand inside an argument.
        while closing and (end := self._held.find(closing, self._searched)) >= 0:
            self._searched = end + 1
            if calls := self._calls_in(self._held[:end]):
                self._parts += calls
                self._held, self._state = self._held[end + len(closing) :], self._in_words
                return True
        return False

    def _pass_on(self, kind: type[Words | Thought], marks: list[str]) -> bool:
        """Up to the first mark. Space around a mark only sets it off, and is dropped."""
        if self._skips_space:
            self._held = self._held.lstrip()
        text, mark, rest = split_at_mark(self._held, marks)
        kept = text.rstrip() if marks else text
        self._held = rest if mark else text[len(kept) :] + rest
        if kept:
            self._parts.append(kind(kept))
        self._skips_space = bool(mark) or (self._skips_space and not kept)
        return bool(mark)

    def _calls_in(self, text: str) -> list[Call]:
        assert self._family
        try:
            return self._family.read(text, self._tools)
        except (ValueError, RecursionError):
            return []
