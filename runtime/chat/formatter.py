"""Turns a conversation into a prompt."""

import secrets
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from runtime.chat.limits import DEADLINE_S
from runtime.errors import BadRequest, PannierError
from runtime.host.child import ChildProcess
from runtime.protocol import ModelInfo, RenderTemplate, TemplateFailed

Message = Mapping[str, str]

# For models without a template, as in KoboldCpp.
_ALPACA_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '\n### Response:\n' if message.role == 'assistant' else '\n### Instruction:\n' }}"
    "{{ message.content }}"
    "{% endfor %}"
    "{{ '\n### Response:\n' if add_generation_prompt }}"
)
_ALPACA_STOPS = ("### Instruction:", "### Response:")
_OTHER_TEMPLATE = "Give a working one with --jinjatemplate, or use a text completion route."


class TemplateError(PannierError):
    """The template is at fault, not the request."""


@dataclass(frozen=True)
class ChatOptions:
    # Replaces the model's own.
    template: str = ""
    variables: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class ChatPrompt:
    text: str
    stops: tuple[str, ...]


class ChatFormatter:
    """Thread-safe. Its child process starts at once, to be ready by the time that the model is."""

    def __init__(self, options: ChatOptions) -> None:
        self._options = options
        self._lock = threading.Lock()
        self._child: ChildProcess | None = None
        self._replies: Iterator[object] = iter(())
        self._start()

    def template(self, model: ModelInfo) -> str:
        return self._options.template or model.chat_template

    def format(
        self,
        model: ModelInfo,
        messages: Sequence[Message],
        variables: Mapping[str, object] | None = None,
        continue_last_turn: bool = True,
    ) -> ChatPrompt:
        continued = continue_last_turn and messages[-1]["role"] == "assistant"
        # Templates close every turn, so an unfinished one is marked and the text is cut there.
        mark = secrets.token_hex(16)
        if continued:
            messages = [*messages[:-1], {**messages[-1], "content": messages[-1]["content"] + mark}]
        template = self.template(model)
        all_variables = {
            **self._options.variables,
            **(variables or {}),
            "messages": messages,
            "add_generation_prompt": not continued,
            "bos_token": model.bos_text,
            "eos_token": model.eos_text,
        }
        text = self._render(RenderTemplate(template or _ALPACA_TEMPLATE, all_variables))
        return ChatPrompt(text.partition(mark)[0], () if template else _ALPACA_STOPS)

    def close(self) -> None:
        if self._child:
            self._child.kill()

    def _render(self, job: RenderTemplate) -> str:
        with self._lock:
            # A child that was killed while idle is no fault of this template.
            result = self._ask(job) if self._child else None
            if result is None:
                self._start()
                result = self._ask(job)
        match result:
            case str(text):
                return text
            case TemplateFailed(problem, refused=True):
                raise BadRequest("messages", f"the model's chat template says: {problem}")
            case TemplateFailed(problem):
                raise TemplateError(f"The chat template failed: {problem}.", _OTHER_TEMPLATE)
        raise TemplateError("The process that renders the chat template died.", _OTHER_TEMPLATE)

    def _start(self) -> None:
        self._child = ChildProcess("runtime.chat")
        self._replies = self._child.messages()

    def _ask(self, job: RenderTemplate) -> object:
        """None if the child died, other than of its deadline."""
        assert self._child
        self._child.send(job)
        if (reply := next(self._replies, None)) is not None:
            return reply
        _, log = self._child.wait()
        self._child = None
        if any(line.startswith("Timeout") for line in log):
            return TemplateFailed(f"it did not finish within {DEADLINE_S} seconds", refused=False)
        return None
