"""Turns a conversation into a prompt."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from runtime.chat.adapter import Adapter, Message, chosen_from, read_off
from runtime.errors import BadRequest, PannierError
from runtime.host.sandbox import Sandbox
from runtime.protocol import ModelInfo, RenderTemplate, Unworkable

_OTHER_TEMPLATE = "Give a working one with --jinjatemplate, or use a text completion route."


class TemplateError(PannierError):
    """The template is at fault, not the request."""


@dataclass(frozen=True)
class ChatOptions:
    # Replaces the model's own.
    template: str = ""
    variables: Mapping[str, object] = field(default_factory=dict)
    # Each has "search" and "adapter". The first that suits the template is used.
    adapters: Sequence[Mapping[str, object]] = ()
    # Whether chats keep to the template, and leave the adapter to placeholders.
    prefer_template: bool = False


@dataclass(frozen=True)
class ChatPrompt:
    text: str
    stops: tuple[str, ...]


class ChatFormatter:
    """Thread-safe. Its child process starts at once, to be ready by the time that the model is."""

    def __init__(self, options: ChatOptions) -> None:
        self._options = options
        self._read_off: dict[ModelInfo, Adapter] = {}
        self._sandbox = Sandbox("runtime.chat")
        self._sandbox.start()

    def template(self, model: ModelInfo) -> str:
        return self._options.template or model.chat_template

    def configured_adapter(self, model: ModelInfo) -> Adapter | None:
        given = chosen_from(self._options.adapters, self.template(model))
        return None if given is None else Adapter.parse(given)

    def adapter(self, model: ModelInfo) -> Adapter:
        """For placeholders: the configured one, else the template's own tags, else Alpaca's."""
        if configured := self.configured_adapter(model):
            return configured
        if model not in self._read_off:

            def render(messages: list[Message], opens_reply: bool) -> str | None:
                result = self._render(model, messages, opens_reply, {})
                return result if isinstance(result, str) else None

            found = self.template(model) and read_off(render, model.bos_text, model.eos_text)
            self._read_off = {model: found or Adapter()}
        return self._read_off[model]

    def format(
        self,
        model: ModelInfo,
        messages: Sequence[Message],
        variables: Mapping[str, object] | None = None,
        continue_last_turn: bool = True,
        adapter: Adapter | None = None,
    ) -> ChatPrompt:
        continued = continue_last_turn and messages[-1]["role"] == "assistant"
        if not self.template(model):
            adapter = adapter or self.adapter(model)
        elif not (self._options.prefer_template or self._options.template):
            adapter = adapter or self.configured_adapter(model)
        if adapter:
            return ChatPrompt(adapter.format(messages, continued), adapter.stops)
        # Templates close every turn, so an unfinished one is marked and the text is cut there.
        mark = secrets.token_hex(16)
        if continued:
            messages = [*messages[:-1], {**messages[-1], "content": messages[-1]["content"] + mark}]
        match self._render(model, messages, not continued, variables or {}):
            case Unworkable(problem, refused=True):
                raise BadRequest("messages", f"the model's chat template says: {problem}")
            case Unworkable(problem):
                raise TemplateError(f"The chat template failed: {problem}.", _OTHER_TEMPLATE)
            case text:
                return ChatPrompt(text.partition(mark)[0], ())

    def close(self) -> None:
        self._sandbox.close()

    def _render(
        self,
        model: ModelInfo,
        messages: Sequence[Message],
        opens_reply: bool,
        variables: Mapping[str, object],
    ) -> str | Unworkable:
        all_variables = {
            **self._options.variables,
            **variables,
            "messages": messages,
            "add_generation_prompt": opens_reply,
            "bos_token": model.bos_text,
            "eos_token": model.eos_text,
        }
        return self._sandbox.run(RenderTemplate(self.template(model), all_variables))
