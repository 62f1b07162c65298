"""KoboldCpp's way to format a chat: plain tags around each turn."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

Message = Mapping[str, str]

_INSTRUCTION, _RESPONSE = "\n### Instruction:\n", "\n### Response:\n"
_PLACEHOLDER = re.compile(r"\{\{\[(SYSTEM|INPUT|OUTPUT)(_END)?\]\}\}")
_ROLES = {"SYSTEM": "system", "INPUT": "user", "OUTPUT": "assistant"}
_DEFAULTED_FIELDS = ("max_length", "temperature", "top_k", "top_p", "min_p")
_TAG_NAMES = (
    *(f"{role}_{edge}" for role in (*_ROLES.values(), "tools") for edge in ("start", "end")),
    *("assistant_gen", "chat_start"),
)
MAX_TAG_CHARACTERS = 4096
MAX_PLACEHOLDERS = 20_000


@dataclass(frozen=True)
class Adapter:
    """The defaults are Alpaca's."""

    system_start: str = _INSTRUCTION
    system_end: str = ""
    user_start: str = _INSTRUCTION
    user_end: str = ""
    assistant_start: str = _RESPONSE
    assistant_end: str = ""
    # Opens the turn that the model is to write, where that differs.
    assistant_gen: str | None = None
    tools_start: str = ""
    tools_end: str = ""
    chat_start: str = ""
    request_defaults: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> "Adapter":
        """Raises ValueError, with the fault as a clause."""
        names = [name for name in _TAG_NAMES if given.get(name) is not None]
        tags = {name: tag for name in names if isinstance(tag := given[name], str)}
        for name in names:
            if name not in tags or len(tags[name]) > MAX_TAG_CHARACTERS:
                raise ValueError(
                    f"must give {name} as text of up to {MAX_TAG_CHARACTERS:,} characters"
                )
        defaults = {name: given[name] for name in _DEFAULTED_FIELDS if name in given}
        if not tags.get("assistant_gen"):
            tags.pop("assistant_gen", None)
        return cls(**tags, request_defaults=defaults)

    @property
    def stops(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.user_start.strip(), self.assistant_start.strip())))

    def format(self, messages: Sequence[Message], continued: bool) -> str:
        parts = [self.chat_start]
        for message in messages:
            role = "tools" if message["role"] == "tool" else message["role"]
            parts += [self._tag(role, "start"), message["content"], self._tag(role, "end")]
        if continued:
            return "".join(parts[:-1])
        return "".join(parts) + self._reply_start

    def expand(self, memory: str, prompt: str) -> tuple[str, str]:
        """Puts the tags in place of KoboldAI Lite's placeholders."""
        if not (_PLACEHOLDER.search(memory) or _PLACEHOLDER.search(prompt)):
            return memory, prompt
        has_ends = "{{[INPUT_END]}}" in prompt or "{{[OUTPUT_END]}}" in prompt
        last_output = prompt.rfind("{{[OUTPUT]}}")
        has_spoken = False

        def tag_for(match: re.Match[str], in_prompt: bool) -> str:
            nonlocal has_spoken
            role, is_end = _ROLES[match[1]], match[2]
            if is_end:
                return self._tag(role, "end") if has_ends else ""
            is_last = in_prompt and match.start() == last_output
            start = self._reply_start if is_last else self._tag(role, "start")
            if has_ends or role == "system":
                return start
            if role == "assistant":
                return self.user_end + start
            closing, has_spoken = (self.assistant_end if has_spoken else ""), True
            return closing + start

        memory = _PLACEHOLDER.sub(lambda match: tag_for(match, False), memory)
        prompt = _PLACEHOLDER.sub(lambda match: tag_for(match, True), prompt)
        return (self.chat_start + memory, prompt) if memory else ("", self.chat_start + prompt)

    def expand_stops(self, stops: Sequence[str]) -> tuple[str, ...]:
        def expanded(stop: str) -> str:
            match = _PLACEHOLDER.fullmatch(stop.strip())
            return (
                self._tag(_ROLES[match[1]], "end" if match[2] else "start").strip()
                if match
                else stop
            )

        return tuple(filter(None, map(expanded, stops)))

    @property
    def _reply_start(self) -> str:
        return self.assistant_start if self.assistant_gen is None else self.assistant_gen

    def _tag(self, role: str, edge: str) -> str:
        return str(getattr(self, f"{role}_{edge}"))


def chosen_from(
    entries: Sequence[Mapping[str, object]], template: str
) -> Mapping[str, object] | None:
    """Of a list such as KoboldCpp's AutoGuess, the first whose search strings the template has."""
    for entry in entries:
        match entry:
            case {"search": list(words), "adapter": dict(adapter)}:
                if all(isinstance(word, str) and word in template for word in words):
                    return adapter
    return None


def read_off(
    render: Callable[[list[Message], bool], str | None], bos: str, eos: str
) -> Adapter | None:
    """The tags that a template puts around each turn. `render` gives None where it refuses."""
    system, first, answer, second = (
        {"role": role, "content": f"pannier{number}probe"}
        for number, role in enumerate(("system", "user", "assistant", "user"))
    )

    def gaps(messages: list[Message], opens_reply: bool) -> list[str]:
        pieces = re.split(r"pannier\dprobe", render(messages, opens_reply) or "")
        return pieces if len(pieces) == len(messages) + 1 else []

    def closing(messages: list[Message], *followers: str) -> str:
        """A template may end its last turn otherwise than one that is followed."""
        last = (gaps(messages, False) or [""])[-1]
        endings = (last, last.removesuffix(eos), last.rstrip(), last.strip())
        return next((x for x in endings if all(y.startswith(x) for y in followers)), "")

    if not (chat := gaps([first, answer, second], True)):
        return None
    opening, to_answer, to_user, to_reply = chat
    user_end = closing([first], to_answer, to_reply)
    assistant_end = closing([first, answer], to_user) or (
        user_end if to_user.startswith(user_end) else ""
    )
    adapter = Adapter(
        user_start=to_user.removeprefix(assistant_end),
        user_end=user_end,
        assistant_start=to_answer.removeprefix(user_end),
        assistant_end=assistant_end,
        assistant_gen=to_reply.removeprefix(user_end),
        chat_start=(bos if opening.startswith(bos) else ""),
    )
    with_system = gaps([system, first], True)
    if with_system and adapter.user_start and with_system[1].endswith(adapter.user_start):
        system_end = with_system[1].removesuffix(adapter.user_start)
        return replace(
            adapter, system_start=with_system[0].removeprefix(bos), system_end=system_end
        )
    # It has no turn for a system message, so that is one of the user's.
    return replace(adapter, system_start=adapter.user_start, system_end=user_end)
