"""A conversation's turns, in the form that a template reads."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from runtime.chat.conversation import Call, Json, Tool, Turn
from runtime.chat.families import hermes
from runtime.chat.families.family import Family


def for_template(turns: Sequence[Turn], family: Family | None, template: str) -> list[Json]:
    names = {call.id: call.name for turn in turns for call in turn.calls}
    messages = []
    for turn in turns:
        message: Json = {"role": turn.role, "content": turn.text}
        if name := turn.name or names.get(turn.call_id):
            message["name"] = name
        if turn.reasoning:
            message["reasoning_content"] = turn.reasoning
        if turn.role == "tool":
            message["tool_call_id"] = _short_id(turn.call_id)
        if turn.calls and family and family.write and "tool_calls" not in template:
            message["content"] += family.write(turn.calls)
        elif turn.calls:
            # Llama 3's template refuses several calls in one turn.
            is_single = "single tool-call" in template
            *earlier, last = [[x] for x in turn.calls] if is_single else [turn.calls]
            messages += [message | {"tool_calls": list(map(_call, x))} for x in earlier]
            message["tool_calls"] = list(map(_call, last))
        messages.append(message)
    return messages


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


def without_system_role(turns: Sequence[Turn]) -> list[Turn]:
    """For a template that refuses one: its text joins the user's turn that is next to it."""
    merged: list[Turn] = []
    for turn in turns:
        turn = replace(turn, role="user") if turn.role == "system" else turn
        if merged and merged[-1].role == turn.role == "user":
            turn = replace(turn, text=f"{merged.pop().text}\n\n{turn.text}")
        merged.append(turn)
    return merged


def _call(call: Call) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": _short_id(call.id), "type": "function", "function": function}


def _short_id(given: str) -> str:
    """Nine characters, for Mistral; and the same at every turn, so that the prompt is reused."""
    if len(given) == 9 and given.isalnum():
        return given
    return hashlib.sha256(given.encode(errors="replace")).hexdigest()[:9]
