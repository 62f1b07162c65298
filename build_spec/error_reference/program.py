"""Follows a Python expression to the places where its value is written, without running it.

A message is often put together from variables, branches and helper functions. Each result
carries the branches that led to it, so that a cause is paired only with its own remedy.
"""

import ast
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

Branches = Mapping[Hashable, object]
# A limit on each chain of variables and calls. It also ends recursion.
_MOST_STEPS = 12
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class Expression:
    node: ast.AST
    # The arguments of the call that is being followed. Without them, every caller counts.
    arguments: Mapping[ast.arg, "Expression"] = field(default_factory=dict)
    steps: int = 0

    def at(self, node: ast.AST) -> "Expression":
        return Expression(node, self.arguments, self.steps)


Found = Iterator[tuple[Expression, Branches]]


@dataclass
class _Binding:
    # An expression, a parameter, or the module, class or function that the name stands for.
    value: ast.AST
    # Indexes into the value, as a loop or an unpacking takes them. None is any item.
    indexes: tuple[int | None, ...] = ()


class Program:
    def __init__(self, root: Path, paths: list[Path], opaque: Set[str], left_out: Set[str]) -> None:
        """A call of an `opaque` function is its own origin. One of `left_out` has none."""
        self._opaque = opaque
        self._left_out = left_out
        self.modules = {
            path.relative_to(root).as_posix(): ast.parse(path.read_text("utf-8")) for path in paths
        }
        self._paths: dict[ast.AST, str] = {module: path for path, module in self.modules.items()}
        self._parents: dict[ast.AST, ast.AST] = {}
        self._names: dict[tuple[ast.AST, str], list[_Binding]] = defaultdict(list)
        self._returns: dict[ast.AST, list[ast.expr]] = defaultdict(list)
        self._calls: dict[str, list[ast.Call]] = defaultdict(list)
        self._namesakes: Counter[str] = Counter()
        self.calls: list[ast.Call] = []
        self.raises: list[ast.Raise] = []
        for module in self.modules.values():
            self._index(module, module)

    def path_of(self, node: ast.AST) -> str:
        return self._paths[[node, *self._ancestors(node)][-1]]

    def function_of(self, node: ast.AST) -> str:
        names = (x.name for x in self._ancestors(node) if isinstance(x, _FUNCTIONS))
        return next(names, "")

    def named(self, path: str, name: str) -> ast.AST:
        if not (bindings := self._names.get((self.modules[path], name))):
            raise LookupError(f"{path} no longer defines {name}.")
        return bindings[0].value

    def lineage(self, kind: ast.ClassDef) -> Iterator[ast.ClassDef]:
        yield kind
        for base in kind.bases:
            for found, _ in self.origins(Expression(base), {}):
                if isinstance(found.node, ast.ClassDef):
                    yield from self.lineage(found.node)

    def member(self, kind: ast.ClassDef, name: str) -> ast.AST | None:
        found = (self._names.get((each, name)) for each in self.lineage(kind))
        return next((bindings[0].value for bindings in found if bindings), None)

    def branches_to(self, node: ast.AST, taken: Branches) -> Branches | None:
        """`taken` and the branches in which the node lies, or None if they exclude each other."""
        branches = dict(taken)
        for parent in self._ancestors(node):
            branch: object = None
            if isinstance(parent, ast.If) and node is not parent.test:
                branch = node in parent.body
            elif isinstance(parent, ast.Match | ast.Try) and isinstance(
                node, ast.match_case | ast.ExceptHandler
            ):
                branch = node
            if branch is not None and branches.setdefault(parent, branch) != branch:
                return None
            node = parent
        return branches

    def origins(self, start: Expression, taken: Branches) -> Found:
        """Where nothing more is known of an expression, it is its own origin."""
        if isinstance(start.node, ast.Call) and called_name(start.node) in self._left_out:
            return
        found = False
        if start.steps < _MOST_STEPS:
            for step, branches in self._step(start, taken):
                found = True
                yield from self.origins(
                    Expression(step.node, step.arguments, start.steps + 1), branches
                )
        if not found:
            yield start, taken

    def bind(self, function: ast.AST, call: Expression) -> dict[ast.arg, Expression]:
        assert isinstance(function, _FUNCTIONS) and isinstance(call.node, ast.Call)
        every = [*function.args.posonlyargs, *function.args.args]
        defaults = zip(reversed(every), reversed(function.args.defaults), strict=False)
        bound = {name: Expression(value) for name, value in defaults}
        names = [each for each in every if each.arg not in ("self", "cls")]
        bound |= dict(zip(names, self.positional(call, len(names)), strict=False))
        keywords = {each.arg: each.value for each in call.node.keywords}
        names += function.args.kwonlyargs
        return bound | {x: call.at(keywords[x.arg]) for x in names if x.arg in keywords}

    def positional(self, call: Expression, count: int) -> Iterator[Expression]:
        assert isinstance(call.node, ast.Call)
        for given in call.node.args:
            if isinstance(given, ast.Starred):
                yield from (call.at(self._item(given.value, n)) for n in range(count))
            elif ast.unparse(given) != "self":
                yield call.at(given)

    def _step(self, start: Expression, taken: Branches) -> Found:
        match node := start.node:
            case ast.Call() if called_name(node) in self._opaque:
                pass
            case ast.Name(id=name):
                yield from self._bound(start, name, taken)
            case ast.arg() if node in start.arguments:
                yield start.arguments[node], taken
            case ast.arg():
                yield from self._passed(node, taken)
            case ast.NamedExpr(value=value) | ast.Await(value=value):
                yield start.at(value), taken
            case ast.IfExp(test=test, body=body, orelse=other):
                yield from _either(start, [body, other], ast.unparse(test), taken)
            case ast.BoolOp(op=ast.Or(), values=values):
                yield from _either(start, [*values], node, taken)
            case ast.Attribute(value=value, attr=name):
                for owner, branches in self.origins(start.at(value), taken):
                    yield from ((each, branches) for each in self._attribute(owner, name))
            case ast.Subscript(value=value, slice=index):
                yield from self._items(start.at(value), index, taken)
            case ast.Call(func=ast.Name(id="next"), args=[items, *rest]):
                for each, branches in self.origins(start.at(items), taken):
                    if isinstance(each.node, ast.GeneratorExp):
                        yield from _either(each, [each.node.elt, *rest], node, branches)
            case ast.Call(func=ast.Attribute(value=value, attr="get"), args=[_, *rest]):
                if known := [*self._items(start.at(value), node, taken)]:
                    yield from [*known, *((start.at(each), taken) for each in rest)]
            case ast.Call(func=ast.Attribute(ast.Constant(" " | "\n  "), "join"), args=[sentences]):
                yield from self._items(start.at(sentences), ast.Constant(None), taken)
            case ast.Call(func=called):
                for function, branches in self.origins(start.at(called), taken):
                    if isinstance(function.node, _FUNCTIONS):
                        inside = Expression(function.node, self.bind(function.node, start))
                        yield from _either(inside, self._returns[inside.node], node, branches)
            case ast.FunctionDef(decorator_list=[ast.Name(id="property")]):
                yield from _either(start, self._returns[node], node, taken)

    def _bound(self, start: Expression, name: str, taken: Branches) -> Found:
        scopes = (x for x in self._ancestors(start.node) if not isinstance(x, ast.ClassDef))
        scope = next((x for x in scopes if (x, name) in self._names), None)
        for binding in self._names[scope, name] if scope else ():
            value = binding.value
            is_local = isinstance(scope, _FUNCTIONS) and isinstance(value, ast.expr | ast.AugAssign)
            if is_local and not self._precedes(value, start.node):
                continue
            branches = self.branches_to(value, taken)
            if branches is not None and branches.get(start.node, binding) is binding:
                for index in binding.indexes:
                    value = self._item(value, index)
                yield start.at(value), {**branches, start.node: binding}

    def _precedes(self, value: ast.AST, use: ast.AST) -> bool:
        if isinstance(self._parents[value], ast.comprehension):
            return True
        around_use = {*self._ancestors(use)}
        for node, parent in pairwise([value, *self._ancestors(value)]):
            if isinstance(parent, ast.If) and parent not in around_use:
                has_left = isinstance(parent.body[-1], ast.Return | ast.Raise)
                if has_left and node in parent.body:
                    return False
        is_earlier = getattr(value, "lineno", 0) <= getattr(use, "lineno", 0)
        return is_earlier and value not in around_use

    def _passed(self, parameter: ast.arg, taken: Branches) -> Found:
        function = self._parents[self._parents[parameter]]
        if not isinstance(function, _FUNCTIONS):
            return
        if parameter.arg == "self":
            yield Expression(self._parents[function]), taken
            return
        for call in self._callers(function):
            argument = self.bind(function, Expression(call)).get(parameter)
            if argument and taken.get(function, call) is call:
                yield argument, {**taken, function: call}

    def _callers(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.Call]:
        """By name alone. Of several functions with one name, each has the calls in its file."""
        calls = self._calls[function.name]
        if self._namesakes[function.name] == 1:
            return calls
        return [call for call in calls if self.path_of(call) == self.path_of(function)]

    def _attribute(self, owner: Expression, name: str) -> Iterator[Expression]:
        match owner.node:
            case ast.Module():
                yield from (Expression(x.value) for x in self._names.get((owner.node, name), ()))
            case ast.ClassDef() if member := self.member(owner.node, name):
                yield Expression(member)
            case ast.Call(func=called, args=given, keywords=keywords):
                for kind, _ in self.origins(owner.at(called), {}):
                    if isinstance(kind.node, ast.ClassDef):
                        body = kind.node.body
                        fields = [
                            ast.unparse(x.target) for x in body if isinstance(x, ast.AnnAssign)
                        ]
                        values = dict(zip(fields, given, strict=False))
                        values |= {each.arg or "": each.value for each in keywords}
                        if name in values:
                            yield owner.at(values[name])
                        else:
                            yield from self._attribute(kind, name)

    def _items(self, container: Expression, index: ast.AST, taken: Branches) -> Found:
        for found, branches in self.origins(container, taken):
            match found.node, index:
                case ast.Tuple(elts=items), ast.Constant(value=int(n)) if n < len(items):
                    yield found.at(items[n]), branches
                case (ast.Tuple(elts=items) | ast.List(elts=items), ast.Constant(value=None)):
                    yield from _either(found, items, found.node, branches)
                case ast.Call(func=ast.Name(id="map"), args=[function, _]), _:
                    for each, inner in self.origins(found.at(function), branches):
                        yield from _either(each, self._returns.get(each.node, []), each.node, inner)
                case ast.Dict(values=items), _:
                    yield from _either(found, items, found.node, branches)

    def _item(self, container: ast.AST, index: int | None) -> ast.expr:
        assert isinstance(container, ast.expr)
        item = ast.Subscript(container, ast.Constant(index), ast.Load())
        self._parents[item] = self._parents[container]
        return item

    def _ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])

    def _index(self, node: ast.AST, scope: ast.AST) -> None:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._names[scope, node.name].append(_Binding(node))
                self._namesakes[node.name] += 1
                scope = node
            case ast.arg(arg=name):
                self._names[scope, name].append(_Binding(node))
            case ast.ImportFrom(module=str(module), names=[ast.alias(name="*")]):
                for each in self.modules[f"{module.replace('.', '/')}.py"].body:
                    if isinstance(each, (ast.ClassDef, *_FUNCTIONS)):
                        self._names[scope, each.name].append(_Binding(each))
            case ast.ImportFrom(module=str(module), names=aliases):
                for alias in aliases:
                    if imported := self._imported(module, alias.name):
                        self._names[scope, alias.asname or alias.name].append(_Binding(imported))
            case ast.Assign(targets=[target], value=value) | ast.NamedExpr(target, value):
                self._assign(scope, target, _Binding(value))
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(scope, target, _Binding(value))
            case ast.AugAssign(target=target):
                self._assign(scope, target, _Binding(node))
            case ast.For(target=target, iter=value) | ast.comprehension(target, value):
                self._assign(scope, target, _Binding(value, (None,)))
            case ast.Return(value=ast.expr() as value):
                self._returns[scope].append(value)
            case ast.Raise():
                self.raises.append(node)
            case ast.Call(func=ast.Attribute(ast.Name(id=name), "append"), args=[item]):
                items = ast.List([item], ast.Load())
                self._parents[items] = node
                self._names[scope, name].append(_Binding(items))
            case ast.Call():
                self.calls.append(node)
                self._calls[called_name(node)].append(node)
        for child in ast.iter_child_nodes(node):
            self._parents[child] = node
            self._index(child, scope)

    def _assign(self, scope: ast.AST, target: ast.expr, binding: _Binding) -> None:
        if isinstance(target, ast.Name):
            self._names[scope, target.id].append(binding)
        elif isinstance(target, ast.Tuple):
            for n, each in enumerate(target.elts):
                self._assign(scope, each, _Binding(binding.value, (*binding.indexes, n)))

    def _imported(self, module: str, name: str) -> ast.AST | None:
        stem = module.replace(".", "/")
        if submodule := self.modules.get(f"{stem}/{name}.py"):
            return submodule
        if not (home := self.modules.get(f"{stem}.py") or self.modules.get(f"{stem}/__init__.py")):
            return None
        # The name, as if it were written in that module.
        stand_in = ast.Name(name, ast.Load())
        self._parents[stand_in] = home
        return stand_in


def called_name(call: ast.Call) -> str:
    return str(getattr(call.func, "id", getattr(call.func, "attr", "")))


def _either(start: Expression, nodes: list[ast.expr], choice: Hashable, taken: Branches) -> Found:
    for n, node in enumerate(nodes):
        is_none = isinstance(node, ast.Constant) and node.value is None
        if not (is_none or isinstance(node, ast.Starred)) and taken.get(choice, n) == n:
            yield start.at(node), {**taken, choice: n}
