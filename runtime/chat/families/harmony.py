"""gpt-oss: a reply is a run of messages, each with a header that names its channel."""

import re

from runtime.chat.conversation import Call, Part, Thought, Words
from runtime.chat.families.family import Family, arguments_of, read_json
from runtime.chat.marks import split_at_mark

_BODY, _END = "<|message|>", "<|end|>"
FINAL_HEADER = f"<|channel|>final{_BODY}"
_RECIPIENT = re.compile(r"to=(?:functions\.)?([\w.-]+)")

FAMILY = Family(
    recognises=lambda template: all(x in template for x in ("<|channel|>", _BODY, "functions.")),
    opening="",
    closing="",
    read=read_json,
    one_call_a_turn=True,
    frame=lambda name: (f"<|channel|>commentary to=functions.{name} <|constrain|>json{_BODY}", ""),
    marks=("<|start|>", "<|channel|>", "<|constrain|>", _BODY, _END),
)


class HarmonyReader:
    def __init__(self) -> None:
        self._held = ""
        # None while it is still being written.
        self._header: str | None = None

    def add(self, text: str) -> list[Part]:
        self._held += text
        parts: list[Part] = []
        while True:
            if self._header is None:
                if _BODY not in self._held:
                    return parts
                self._header, _, self._held = self._held.partition(_BODY)
            body, mark, rest = split_at_mark(self._held, [_END])
            if not mark and _RECIPIENT.search(self._header):
                return parts
            parts += self._part(body)
            self._held = rest
            if not mark:
                return parts
            self._header = None

    def finish(self) -> list[Part]:
        held, self._held = self._held, ""
        # A header that never ended is no text, but a reply that has none at all is.
        return [] if self._header is None and "<|" in held else self._part(held)

    def _part(self, body: str) -> list[Part]:
        header = self._header or ""
        if recipient := _RECIPIENT.search(header):
            try:
                return [Call(recipient[1], arguments_of(body))]
            except (ValueError, RecursionError):
                pass
        return [(Thought if "analysis" in header else Words)(body)] if body else []
