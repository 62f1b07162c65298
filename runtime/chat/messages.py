"""A conversation's turns, in the form that a template reads."""

import hashlib
import json
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from runtime.chat.conversation import Call, Json, Tool, Turn
from runtime.chat.families import hermes
from runtime.chat.families.family import Family


def for_template(turns: Sequence[Turn], family: Family | None, template: str) -> list[Json]:
    turns = _with_ids(turns)
    names = {call.id: call.name for turn in turns for call in turn.calls}
    messages = []
    for turn in _one_call_each(turns) if family and family.one_call_a_turn else turns:
        message: Json = {"role": turn.role, "content": turn.text}
        if name := turn.name or names.get(turn.call_id):
            message["name"] = name
        if turn.reasoning:
            message["reasoning_content"] = turn.reasoning
            # gpt-oss's name for it. Its template refuses it beside both words and a call.
            if not (turn.text and turn.calls):
                message["thinking"] = turn.reasoning
        if turn.role == "tool":
            message["tool_call_id"] = _short_id(turn.call_id)
        if turn.calls and family and family.write and "tool_calls" not in template:
            message["content"] += family.write(turn.calls)
        elif turn.calls:
            message["tool_calls"] = list(map(_call, turn.calls))
        messages.append(message)
    return messages


def plainer_forms(turns: Sequence[Turn]) -> Iterator[list[Turn]]:
    """For a template that refuses a chat, or drops some of it. The least changed comes first."""
    lead = next((at for at, turn in enumerate(turns) if turn.role != "system"), len(turns))
    if lead:
        system = Turn("system", "\n\n".join(turn.text for turn in turns[:lead]))
        yield [system, *_taking_turns(turns[lead:])]
    yield _taking_turns(turns)


def with_defaults_as_text(schema: Any) -> Any:
    """gpt-oss's template joins some defaults to a string, and fails on any other type."""
    if isinstance(schema, list):
        return list(map(with_defaults_as_text, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        key: json.dumps(value)
        if key == "default" and not isinstance(value, str | dict)
        else with_defaults_as_text(value)
        for key, value in schema.items()
    }


def with_tools_spelt_out(turns: Sequence[Turn], tools: Sequence[Tool]) -> list[Turn]:
    """For a template that knows no tools: only system, user and assistant, and only text."""
    plain: list[Turn] = []
    after_result = False
    for turn in turns:
        is_result = turn.role == "tool"
        text = hermes.write_result(turn.text) if is_result else turn.text
        text = "\n".join(filter(None, (text, hermes.write(turn.calls))))
        # Many such templates insist that the two sides take turns.
        if (
            (is_result or (after_result and turn.role == "user"))
            and plain
            and plain[-1].role == "user"
        ):
            plain[-1] = replace(plain[-1], text=f"{plain[-1].text}\n{text}")
        else:
            plain.append(
                replace(
                    turn, role="user" if is_result else turn.role, text=text, calls=(), call_id=""
                )
            )
        after_result = is_result
    if not tools:
        return plain
    own = plain.pop(0).text + "\n\n" if plain[0].role == "system" else ""
    return [Turn("system", own + hermes.instructions(tools)), *plain]


def _taking_turns(turns: Sequence[Turn]) -> list[Turn]:
    """System text joins the user's, and the user never speaks twice or straight after a tool."""
    merged: list[Turn] = []
    for turn in turns:
        turn = replace(turn, role="user") if turn.role == "system" else turn
        before = merged[-1].role if merged else ""
        if turn.role == before == "user":
            turn = replace(turn, text=f"{merged.pop().text}\n\n{turn.text}")
        elif turn.role == "user" and before == "tool":
            merged.append(Turn("assistant", " "))
        merged.append(turn)
    return merged


def _with_ids(turns: Sequence[Turn]) -> list[Turn]:
    """Ollama's clients give none, and answer calls in their order."""
    named, unanswered = [], deque[str]()
    for place, turn in enumerate(turns):
        if turn.calls:
            calls = [replace(x, id=x.id or f"{place}.{n}") for n, x in enumerate(turn.calls)]
            turn, unanswered = replace(turn, calls=calls), deque(x.id for x in calls)
        elif turn.role == "tool" and not turn.call_id and unanswered:
            turn = replace(turn, call_id=unanswered.popleft())
        named.append(turn)
    return named


def _one_call_each(turns: Sequence[Turn]) -> Iterator[Turn]:
    """Each call gets a turn of its own, just before its result. One with no result is left out."""
    waiting: dict[str, Call] = {}
    opening = Turn("assistant")
    for turn in turns:
        if turn.role != "tool":
            waiting = {call.id: call for call in turn.calls}
            opening = turn
            if turn.calls:
                continue
        elif call := waiting.pop(turn.call_id, None):
            yield replace(opening, calls=[call])
            opening = Turn("assistant")
        yield turn


def _call(call: Call) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": _short_id(call.id), "type": "function", "function": function}


def _short_id(given: str) -> str:
    """Nine characters, for Mistral; and the same at every turn, so that the prompt is reused."""
    if len(given) == 9 and given.isalnum():
        return given
    return hashlib.sha256(given.encode(errors="replace")).hexdigest()[:9]
