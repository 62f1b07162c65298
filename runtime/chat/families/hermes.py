"""Hermes, Qwen 2.5 and 3, and Granite 4: JSON between tags. Models that know no tools learn it."""

import json
from collections.abc import Sequence

from runtime.chat.conversation import Call, Tool
from runtime.chat.families.family import Family, named, read_json

FAMILY = Family(
    recognises=lambda template: (
        all(mark in template for mark in ("<tool_call>", "tool_calls", "<tools>"))
        and not any(mark in template for mark in ("<arg_key>", "<invoke"))
    ),
    opening="<tool_call>",
    closing="</tool_call>",
    read=read_json,
    frame=lambda name: (f"<tool_call>\n{named(name)}", "}\n</tool_call>"),
)


def instructions(tools: Sequence[Tool]) -> str:
    listing = "\n".join(json.dumps(tool.for_template(), ensure_ascii=False) for tool in tools)
    return (
        f"You can call these tools:\n<tools>\n{listing}\n</tools>\n\nTo call one, write:\n"
        '<tool_call>\n{"name": "TOOL_NAME", "arguments": {"ARGUMENT": "VALUE"}}\n</tool_call>\n'
        "Its result comes back between <tool_response> tags."
    )


def write(calls: Sequence[Call]) -> str:
    return "\n".join(
        json.dumps(x.arguments, ensure_ascii=False).join(FAMILY.frame(x.name)) for x in calls
    )


def write_result(text: str) -> str:
    return f"<tool_response>\n{text}\n</tool_response>"
