"""Llama 3.1 to 3.3: the whole reply is one JSON object."""

from collections.abc import Sequence

from runtime.chat.conversation import Call, Tool
from runtime.chat.families.family import Family, named, read_json


def _read(text: str, tools: Sequence[Tool]) -> list[Call]:
    calls = read_json(text)
    # With no mark, only the name tells a call from an answer in JSON.
    if not {call.name for call in calls} <= {tool.name for tool in tools}:
        raise ValueError("no call")
    return calls


FAMILY = Family(
    recognises=lambda template: "ipython" in template and '"parameters": ' in template,
    opening="",
    closing="",
    read=_read,
    one_call_a_turn=True,
    frame=lambda name: (named(name, "parameters"), "}"),
)
