"""Turns a conversation into a prompt."""

import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from runtime.chat import messages
from runtime.chat.adapter import Adapter, Message, chosen_from, read_off
from runtime.chat.conversation import Conversation, Turn
from runtime.chat.families import family_of, hermes
from runtime.chat.families.family import Family
from runtime.errors import BadRequest, PannierError
from runtime.host.sandbox import Sandbox
from runtime.protocol import ModelInfo, RenderTemplate, Unworkable

_MARK_CHARACTERS = 24
_PROBE = "pannier0probe"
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
    # How the model has been told to write its tool calls.
    family: Family
    is_continued: bool


class ChatFormatter:
    """Thread-safe."""

    def __init__(self, options: ChatOptions, sandbox: Sandbox[str]) -> None:
        self._options = options
        self._read_off: dict[ModelInfo, Adapter] = {}
        self._takes_parts: dict[str, bool] = {}
        self._sandbox = sandbox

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

            def render(probes: list[Message], opens_reply: bool) -> str | None:
                result = self._render(model, probes, opens_reply, {})
                return result if isinstance(result, str) else None

            found = self.template(model) and read_off(render, model.bos_text, model.eos_text)
            self._read_off = {model: found or Adapter()}
        return self._read_off[model]

    def format(self, model: ModelInfo, conversation: Conversation) -> ChatPrompt:
        template, adapter = self.template(model), conversation.adapter
        last = conversation.turns[-1]
        continued = conversation.continue_last_turn and last.role == "assistant" and not last.calls
        if not template:
            adapter = adapter or self.adapter(model)
        elif not (self._options.prefer_template or self._options.template):
            adapter = adapter or self.configured_adapter(model)
        family = None if adapter else family_of(template)
        turns, variables = conversation.turns, dict(conversation.variables)
        if family and conversation.tools:
            variables["tools"] = [tool.for_template() for tool in conversation.tools]
        elif not family and (conversation.tools or any(turn.calls for turn in turns)):
            turns = messages.with_tools_spelt_out(turns, conversation.tools)
        if adapter:
            text = adapter.format(messages.for_template(turns, None, ""), continued)
        else:
            text = self._through_template(model, turns, family, continued, variables)
        return ChatPrompt(
            text, adapter.stops if adapter else (), family or hermes.FAMILY, continued
        )

    def _through_template(
        self,
        model: ModelInfo,
        turns: Sequence[Turn],
        family: Family | None,
        continued: bool,
        variables: Mapping[str, object],
    ) -> str:
        def rendered(turns: Sequence[Turn]) -> str | Unworkable:
            listed = messages.for_template(turns, family, self.template(model))
            result = self._render(model, listed, not continued, variables)
            if (
                isinstance(result, Unworkable)
                and "TypeError" in result.problem
                and "tools" in variables
            ):
                tools = messages.with_defaults_as_text(variables["tools"])
                return self._render(model, listed, not continued, {**variables, "tools": tools})
            return result

        def is_whole(result: str | Unworkable) -> bool:
            return isinstance(result, str) and all(mark in result for mark in marks)

        # Templates close every turn, so an unfinished one is marked and the text is cut there.
        cut = secrets.token_hex(16)
        if continued:
            turns = [*turns[:-1], replace(turns[-1], text=turns[-1].text + cut)]
        # Some drop a system message without a word, so those are marked too.
        turns, marks = _with_marked_system_turns(turns)
        result = rendered(turns)
        if not is_whole(result) and (isinstance(result, str) or result.refused):
            result = next(filter(is_whole, map(rendered, messages.plainer_forms(turns))), result)
        match result:
            case Unworkable(problem, refused=True):
                raise BadRequest("messages", f"the model's chat template says: {problem}")
            case Unworkable(problem):
                raise TemplateError(f"The chat template failed: {problem}.", _OTHER_TEMPLATE)
        text = result.partition(cut)[0]
        return re.sub(rf"{marks[0][:_MARK_CHARACTERS]}\d+x", "", text) if marks else text

    def _render(
        self,
        model: ModelInfo,
        listed: Sequence[Message],
        opens_reply: bool,
        variables: Mapping[str, object],
    ) -> str | Unworkable:
        if self._wants_parts(model):
            parts = [{**x, "content": [{"type": "text", "text": x["content"]}]} for x in listed]
            return self._render_as_given(model, parts, opens_reply, variables)
        return self._render_as_given(model, listed, opens_reply, variables)

    def _wants_parts(self, model: ModelInfo) -> bool:
        """Some vision models' templates drop content that is a string, or fail on it."""

        def shows(content: object) -> bool:
            result = self._render_as_given(model, [{"role": "user", "content": content}], True, {})
            return isinstance(result, str) and _PROBE in result

        template = self.template(model)
        if template not in self._takes_parts:
            self._takes_parts[template] = (
                "image" in template
                and not shows(_PROBE)
                and shows([{"type": "text", "text": _PROBE}])
            )
        return self._takes_parts[template]

    def _render_as_given(
        self,
        model: ModelInfo,
        listed: Sequence[Mapping[str, object]],
        opens_reply: bool,
        variables: Mapping[str, object],
    ) -> str | Unworkable:
        all_variables = {
            **self._options.variables,
            **variables,
            "messages": listed,
            "add_generation_prompt": opens_reply,
            "bos_token": model.bos_text,
            "eos_token": model.eos_text,
        }
        return self._sandbox.run(RenderTemplate(self.template(model), all_variables))


def _with_marked_system_turns(turns: Sequence[Turn]) -> tuple[list[Turn], list[str]]:
    stem, marked, marks = secrets.token_hex(_MARK_CHARACTERS // 2), list(turns), []
    for place, turn in enumerate(turns):
        if turn.role == "system" and (text := turn.text.rstrip()):
            marks.append(f"{stem}{place}x")
            marked[place] = replace(turn, text=text + marks[-1] + turn.text[len(text) :])
    return marked, marks
