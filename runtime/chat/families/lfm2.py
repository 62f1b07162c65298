"""LFM2: a list of calls as Python writes them. Nothing is evaluated."""

import ast
import json
from collections.abc import Sequence

from runtime.chat.conversation import Call, Tool
from runtime.chat.families.family import Family, named, read_json

_OPENING, _CLOSING = "<|tool_call_start|>", "<|tool_call_end|>"
_JSON_WORDS = {"true": True, "false": False, "null": None}


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(_JSON_WORDS[node.id]) if node.id in _JSON_WORDS else node


def _read(text: str, _: Sequence[Tool]) -> list[Call]:
    if text.lstrip("[ \n").startswith("{"):
        return read_json(text)
    try:
        tree = ast.parse(text.strip(), mode="eval").body
        return list(map(_call, tree.elts if isinstance(tree, ast.List) and tree.elts else [tree]))
    except (SyntaxError, TypeError, MemoryError):
        raise ValueError("no call") from None


def _call(node: ast.expr) -> Call:
    if not isinstance(node, ast.Call) or node.args:
        raise ValueError("no call")
    values = {x.arg: ast.literal_eval(_JsonWords().visit(x.value)) for x in node.keywords}
    # The round trip refuses what JSON lacks.
    return Call(ast.unparse(node.func), json.loads(json.dumps(values, allow_nan=False)))


def _write(calls: Sequence[Call]) -> str:
    def written(call: Call) -> str:
        pairs = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in call.arguments.items())
        return f"{call.name}({', '.join(pairs)})"

    return f"{_OPENING}[{', '.join(map(written, calls))}]{_CLOSING}"


FAMILY = Family(
    recognises=lambda template: _OPENING in template or "List of tools: " in template,
    opening=_OPENING,
    closing=_CLOSING,
    read=_read,
    frame=lambda name: (f"{_OPENING}[{named(name)}", f"}}]{_CLOSING}"),
    write=_write,
)
