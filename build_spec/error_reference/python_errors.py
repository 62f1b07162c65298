"""Finds every exception that the Python source makes, and the text of each."""

import ast
import builtins
from collections.abc import Iterator
from pathlib import Path

from build_spec.error_reference.entries import (
    CLOSE,
    OPEN,
    Entry,
    Unreadable,
    fixed_words,
    placeholder,
)
from build_spec.error_reference.program import Branches, Expression, Program, called_name

Texts = Iterator[tuple[str, Branches]]

_OTHER_ERROR = placeholder("error.cause")
_MOST_SINGLE_WORDS = 4
# Functions whose errors hand on words that are written elsewhere: by another error of ours, which
# has its own entry, or by the system or a library.
HANDED_ON = {
    "launcher/cli/console/log_file.py": {"_checked"},
    "launcher/gui/state/chat_request.py": {"_stream"},
    "launcher/settings/command_line.py": {"error"},
    "launcher/settings/reading.py": {"_parse"},
    "runtime/api/http/bodies.py": {"validate"},
    "runtime/host/engine_host.py": {"raise_if_failed"},
    "runtime/native/chat_library.py": {"_answer"},
    "runtime/sandbox/__main__.py": {"work"},
    "runtime/sandbox/json_constraints.py": {"checked"},
    "runtime/sandbox/templates.py": {"_refuse", "_rendered"},
}
# These carry no text for a user: they end a process, steer a loop, or mark a fault in Pannier.
_SILENT = {
    *("Abandoned", "AssertionError", "CancelledError", "EOFError", "EngineDied", "HTTPException"),
    *("KeyboardInterrupt", "NotImplementedError", "SystemExit", "WinError"),
    *("Damaged", "_Cancelled", "_Impossible", "_Unsupported"),
}
# Records that take an error to another process: their cause and remedy, by argument.
_CARRIERS = {"Failed": (1, 2), "Failure": (0, 1), "Unworkable": (0,), "Rejected": (2,)}
# Replies that report an error without an exception.
_CONSTANTS = (
    ("runtime/api/kobold/multiplayer.py", "_OFF"),
    ("runtime/api/kobold/stories.py", "_OFF"),
)
# By function and source, the parts whose values are not spelled out. Most would make an entry for
# each combination. "" is any function.
_NOT_EXPANDED = {
    ("_reason_and_remedy", "reason"): "<reason>",
    ("_reason_and_remedy", "shortage.evidence or reason"): "<reason>",
    ("_reason_and_remedy", "advice"): "<another remedy>",
    ("_system_fault", "reason"): "<reason>",
    ("_companion_fault", "reason"): "<reason>",
    ("deletion_of", "store"): "<program>",
    # Or a new engine would change the page.
    ("", "ENGINE"): "<engine version>",
    ("", "complaint"): "<reason>",
    ("", "flag_prefix"): "",
    ("explain", "failed"): "could not load <model>",
}
# What these return is shown as one placeholder.
_FORMATTERS = {"command_text", "resolved", "shortened", "size_text", "without_credentials"}
# It adapts any remedy to another kind of model, which would double every diagnosis.
_LEFT_OUT = {"_encoder_remedy"}


def python_errors(root: Path) -> Iterator[Entry | Unreadable]:
    paths = [
        path
        for pattern in ("launcher/**/*.py", "runtime/**/*.py", "build_spec/**/*.py", "run.py")
        for path in sorted(root.glob(pattern))
        if path.parent.name != "error_reference"
    ]
    return _Finder(Program(root, paths, _FORMATTERS, _LEFT_OUT)).find()


class _Finder:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._raised = {each.exc for each in program.raises}

    def find(self) -> Iterator[Entry | Unreadable]:
        program = self._program
        for call in program.calls:
            for texts in self._made_by(Expression(call), program.branches_to(call, {}) or {}):
                cause, remedy = (*texts, "")[:2]
                path, function = program.path_of(call), program.function_of(call)
                if fixed_words(cause):
                    yield Entry(path, cause.strip(), remedy.strip() if fixed_words(remedy) else "")
                elif not (_OTHER_ERROR in cause or function in HANDED_ON.get(path, ())):
                    yield Unreadable(path, call.lineno)
        for path, name in _CONSTANTS:
            if path in program.modules:
                texts_found = self._texts(Expression(program.named(path, name)), {})
                yield from (Entry(path, text) for text, _ in texts_found)

    def _made_by(self, call: Expression, taken: Branches) -> Iterator[tuple[str, ...]]:
        assert isinstance(call.node, ast.Call)
        name, given = called_name(call.node), call.node.args
        is_raised, is_class = call.node in self._raised, name.lstrip("_")[:1].isupper()
        if name in _SILENT or not (is_raised or is_class):
            return
        for found, branches in self._program.origins(call.at(call.node.func), taken):
            if not isinstance(found.node, ast.ClassDef):
                # Python's own, or a library's. An OSError's first argument may be its number.
                if is_raised and is_class and given:
                    yield from self._together([call.at(given[-1])], branches)
            elif name in _CARRIERS:
                yield from self._together([call.at(given[n]) for n in _CARRIERS[name]], branches)
            elif self._is_exception(found.node):
                yield from self._constructed([*self._program.lineage(found.node)], call, branches)

    def _is_exception(self, kind: ast.ClassDef) -> bool:
        bases = (ast.unparse(x) for each in self._program.lineage(kind) for x in each.bases)
        kinds = (getattr(builtins, base, None) for base in bases)
        return any(isinstance(x, type) and issubclass(x, BaseException) for x in kinds)

    def _constructed(
        self, lineage: list[ast.ClassDef], call: Expression, taken: Branches
    ) -> Iterator[tuple[str, ...]]:
        """Follows the arguments through each `__init__`, up to Python's own exception."""
        for n, kind in enumerate(lineage):
            for method in kind.body:
                if isinstance(method, ast.FunctionDef) and method.name == "__init__":
                    inside = Expression(method, self._program.bind(method, call))
                    given = {name.arg: value for name, value in inside.arguments.items()}
                    if {"cause", "remedy"} <= given.keys():
                        yield from self._together([given["cause"], given["remedy"]], taken)
                        return
                    for node in ast.walk(method):
                        match node:
                            case ast.Call(func=ast.Attribute(value=base, attr="__init__")):
                                names = [each.name for each in lineage]
                                named = ast.unparse(base)
                                above = names.index(named) if named in names else n + 1
                                yield from self._constructed(
                                    lineage[above:], inside.at(node), taken
                                )
                                return
        if arguments := [*self._program.positional(call, 2)][:2]:
            yield from self._together(arguments, taken)

    def _together(self, parts: list[Expression], taken: Branches) -> Iterator[tuple[str, ...]]:
        if not parts:
            yield ()
            return
        for text, branches in self._texts(parts[0], taken):
            yield from ((text, *rest) for rest in self._together(parts[1:], branches))

    def _texts(self, start: Expression, taken: Branches) -> Texts:
        if isinstance(start.node, ast.Call) and called_name(start.node) == "keep_log":
            # The sentence that gives the log's path. The section's advice stands for it.
            yield "", taken
            return
        for found, branches in self._program.origins(start, taken):
            match found.node:
                case ast.Constant(value=str(value) | int(value)):
                    yield str(value), branches
                case ast.JoinedStr(values=parts):
                    yield from self._joined([found.at(part) for part in parts], branches)
                case ast.BinOp(left, ast.Add(), right) | ast.AugAssign(left, ast.Add(), right) if (
                    not _is_sum(left, right)
                ):
                    yield from self._joined([found.at(left), found.at(right)], branches)
                case ast.Call(func=ast.Attribute(value=text, attr="format" | "rstrip" | "strip")):
                    for each, inner in self._texts(found.at(text), branches):
                        yield each.replace("{}", placeholder("value")), inner
                case (
                    ast.Attribute(attr="cause" | "problem")
                    | ast.Call(func=ast.Name(id="str"), args=[ast.Name(id="fault" | "refusal")])
                ):
                    yield _OTHER_ERROR, branches
                case _:
                    yield placeholder(ast.unparse(start.node)), branches

    def _joined(self, parts: list[Expression], taken: Branches) -> Texts:
        if not parts:
            yield "", taken
            return
        first = parts[0]
        if isinstance(first.node, ast.FormattedValue):
            texts = self._filled(first.at(first.node.value), taken)
        else:
            texts = self._texts(first, taken)
        for text, branches in texts:
            for rest, all_taken in self._joined(parts[1:], branches):
                yield text + rest, all_taken

    def _filled(self, part: Expression, taken: Branches) -> Texts:
        """Spells out a part that holds words of ours, or that has only a few values."""
        source = ast.unparse(part.node)
        for key in ((self._program.function_of(part.node), source), ("", source)):
            if key in _NOT_EXPANDED:
                yield _NOT_EXPANDED[key].replace("<", OPEN).replace(">", CLOSE), taken
                return
        texts = [*self._texts(part, taken)]
        different = {text for text, _ in texts}
        is_fixed = len(different) <= _MOST_SINGLE_WORDS and OPEN not in "".join(different)
        if is_fixed or any(" " in text.strip() and fixed_words(text) for text in different):
            yield from texts
        elif len(different) == 1 and not fixed_words(texts[0][0]):
            yield texts[0][0], taken
        else:
            yield placeholder(source), taken


def _is_sum(*parts: ast.expr) -> bool:
    return any(isinstance(x, ast.Constant) and isinstance(x.value, int) for x in parts)
