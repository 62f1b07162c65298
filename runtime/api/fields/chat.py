"""What the request bodies of all chat dialects share."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, WithJsonSchema

from runtime.api.fields.attachments import part_text
from runtime.api.fields.generation import Fields, GenerationFields
from runtime.api.http.bodies import validate
from runtime.chat.conversation import Conversation, Json, Tool, Turn
from runtime.chat.families.family import arguments_of
from runtime.errors import BadRequest
from runtime.serving.chat import Reply, chat
from runtime.serving.generations import Caller
from runtime.serving.text_model import TextModel

MAX_TOOLS = 512
_ROLES = ["system", "developer", "user", "assistant", "tool"]


def _joined_parts(content: object, info: ValidationInfo) -> object:
    if not isinstance(content, list):
        return content
    return "\n".join(part_text(part, info) for part in content)


def _known_role(role: str) -> str:
    if role not in _ROLES:
        raise ValueError("must be system, developer, user, assistant or tool")
    return "system" if role == "developer" else role


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.:/-]{1,128}", name):
        raise ValueError("must be 1 to 128 letters, digits or any of _ . : / -")
    return name


def _lenient_arguments(value: object) -> object:
    """A call that an earlier reply left unfinished must not end the whole conversation."""
    try:
        return arguments_of(value)
    except (ValueError, RecursionError):
        return {}


Content = Annotated[str, BeforeValidator(_joined_parts, json_schema_input_type=str | list[Json])]
Role = Annotated[str, AfterValidator(_known_role), WithJsonSchema({"enum": _ROLES})]
Arguments = Annotated[Json, BeforeValidator(_lenient_arguments)]
Tools = Annotated[list[Json], Field(max_length=MAX_TOOLS)]


class FunctionFields(Fields):
    name: Annotated[str, AfterValidator(_plain_name)]
    description: str = ""
    parameters: Json = Field(default_factory=dict)


class ChatBase(GenerationFields):
    stream: bool = False
    tools: Tools = Field(default_factory=list)
    chat_template_kwargs: Json = Field(default_factory=dict)
    continue_assistant_turn: bool = True

    @abstractmethod
    def conversation(self) -> Conversation: ...

    async def answer(self, text_model: TextModel, caller: Caller, count: int = 1) -> list[Reply]:
        # The conversation holds the images' markers already.
        request = replace(self.to_request("", self.stream), memory=self.memory)
        conversation, asked = self.conversation(), self.reply_options()
        return await chat(text_model, conversation, request, asked, caller, count)

    def _conversation(
        self,
        turns: Sequence[Turn],
        choice: object = "auto",
        schema: object = None,
        thinks: bool | None = None,
    ) -> Conversation:
        """`choice` is auto, none, required, or a list of the names to choose from."""
        if not turns:
            raise BadRequest("messages", "must hold at least one message.")
        if self.images:
            last = max((at for at, turn in enumerate(turns) if turn.role == "user"), default=-1)
            turns = list(turns)
            turns[last] = replace(turns[last], text="\n".join((*self.images, turns[last].text)))
        tools = [] if choice == "none" else list(self._tools())
        required = [
            x
            for x in tools
            if choice == "required" or (isinstance(choice, list) and x.name in choice)
        ]
        if choice not in ("auto", "none") and not required:
            raise BadRequest(
                "tool_choice", "must be auto, none, or ask for a tool that is in tools."
            )
        effort = self.reasoning_effort
        thinks = thinks if thinks is not None or not effort else effort != "none"
        variables: dict[str, Any] = {} if thinks is None else {"enable_thinking": thinks}
        if effort:
            variables["reasoning_effort"] = "low" if effort in ("none", "minimal") else effort
        variables |= self.chat_template_kwargs
        return Conversation(
            turns,
            tools,
            required,
            schema,
            variables,
            self.continue_assistant_turn,
            self.own_adapter(),
        )

    def _tools(self) -> Iterable[Tool]:
        for index, given in enumerate(self.tools):
            function = given["function"] if isinstance(given.get("function"), dict) else given
            # The others, such as web search, would be for the server to run.
            if given.get("type", "function") == "function" or "input_schema" in given:
                try:
                    fields = validate(
                        FunctionFields, {"parameters": function.get("input_schema")}, function
                    )
                except BadRequest as error:
                    raise BadRequest(f"tools.{index}.{error.field}", error.problem) from None
                yield Tool(fields.name, fields.description, fields.parameters)
