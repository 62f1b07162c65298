"""A chat in the one form that every dialect translates to."""

import secrets
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from runtime.chat.adapter import Adapter

Json = dict[str, Any]


def new_call_id() -> str:
    """Mistral's templates insist on nine letters or digits."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))


@dataclass(frozen=True)
class Tool:
    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def for_template(self) -> Json:
        parameters = {"type": "object", "properties": {}, **self.parameters}
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Json
    id: str = field(default_factory=new_call_id, compare=False)


@dataclass(frozen=True)
class Turn:
    # system, user, assistant or tool
    role: str
    text: str = ""
    name: str = ""
    reasoning: str = ""
    calls: Sequence[Call] = ()
    # Of a tool's turn: the call that it answers.
    call_id: str = ""


@dataclass(frozen=True)
class Conversation:
    turns: Sequence[Turn]
    tools: Sequence[Tool] = ()
    # The reply must call one of these.
    required: Sequence[Tool] = ()
    # The reply must be JSON of this schema.
    schema: object = None
    variables: Mapping[str, object] = field(default_factory=dict)
    continue_last_turn: bool = True
    adapter: Adapter | None = None


@dataclass(frozen=True)
class Words:
    text: str


@dataclass(frozen=True)
class Thought:
    text: str


Part = Words | Thought | Call
