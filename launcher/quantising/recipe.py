"""Lines of PATTERN=TYPE, and the type that they give each tensor."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from launcher.models.layout import Tensor
from launcher.models.tensor_types import TENSOR_TYPES
from launcher.quantising.types import TYPE_IDS, can_hold, is_writable, type_name
from launcher.quantising.user_files import read_text
from launcher.settings.near_misses import nearest
from launcher.texts import shortened
from runtime.errors import UsageError

MAX_RECIPE_BYTES = 1 << 20
_MOST_FAULTS = 20
# As patterns, they would reach into the blocks of a model that has no such tensor.
_NEVER_PATTERNS = ("output.weight", "output.bias", "output_norm.weight")
_LOOKS_EXACT = re.compile(r"blk\.\d+\.[\w.]+\.(weight|bias)")

# The names that a regular expression matches. It raises TimeoutError for one that never ends.
Matcher = Callable[[str], Collection[str]]


@dataclass(frozen=True)
class Rule:
    line: int
    pattern: str
    type_text: str


@dataclass(frozen=True)
class Recipe:
    path: Path
    rules: tuple[Rule, ...]


def read_recipe(path: Path) -> Recipe:
    rules = []
    for number, line in enumerate(read_text(path, "recipe", MAX_RECIPE_BYTES).split("\n"), 1):
        # As in llama.cpp, a line may hold several.
        for entry in "=".join(map(str.strip, line.partition("#")[0].split("="))).split():
            pattern, _, type_text = entry.rpartition("=") if "=" in entry else (entry, "", "")
            rules.append(Rule(number, pattern, type_text))
    if not rules:
        raise UsageError(f"The recipe {path} has no rules.", "Write lines such as attn_v=q8_0.")
    return Recipe(path, tuple(rules))


def apply_recipe(
    recipe: Recipe, tensors: Sequence[Tensor], convertible: Collection[str], match: Matcher
) -> tuple[dict[str, int], list[str]]:
    """The types that it names, and notices. All its faults are raised together."""
    by_name = {tensor.name.lower(): tensor for tensor in tensors}
    types: dict[str, int] = {}
    faults, overruled = [], []
    for rule in recipe.rules:
        try:
            type_id = _type_of(rule)
            matched = _matched(rule, by_name, match)
            # Norms and biases have no choice, so a pattern passes them by.
            able = [x for x in matched if x.name in convertible or x.type_id == type_id]
            if not able:
                kept = type_name(matched[0].type_id)
                raise ValueError(f"the engine keeps {matched[0].name} as {kept}")
            if not (fresh := [tensor for tensor in able if tensor.name not in types]):
                overruled.append(rule.line)
            types |= {tensor.name: type_id for tensor in fresh}
            _check_holds(type_id, fresh)
        except ValueError as fault:
            faults.append(f"line {rule.line}: {fault}")
        except TimeoutError:
            faults.append(f"line {rule.line}: the pattern takes too long; do not nest repetitions")
            break
        if len(faults) > _MOST_FAULTS:
            faults[-1] = f"and more, from line {rule.line} on"
            break
    if faults:
        raise UsageError(
            f"The recipe {recipe.path.name} cannot be applied to this model.",
            "Correct those lines. pannier inspect MODEL --tensor-types lists the tensors.",
            details=faults,
        )
    return types, [*_overruled_notice(overruled)]


def _type_of(rule: Rule) -> int:
    if not (rule.pattern and rule.type_text):
        raise ValueError(f"{shortened(rule.pattern or rule.type_text, 60)} is not PATTERN=TYPE")
    if (type_id := TYPE_IDS.get(typed := rule.type_text.lower())) is None:
        meant = nearest(typed[:20], {name: name for name in TYPE_IDS}, cutoff=0.7)
        hint = f" (did you mean {meant}?)" if meant else ""
        raise ValueError(f"{shortened(rule.type_text, 20)} is not a tensor type{hint}")
    return type_id


def _matched(rule: Rule, by_name: dict[str, Tensor], match: Matcher) -> list[Tensor]:
    name, shown = rule.pattern.lower(), shortened(rule.pattern, 80)
    if name in by_name:
        return [by_name[name]]
    if name == "output.weight":
        raise ValueError(f"this model has no {name}: token_embd.weight serves as its output")
    if name in _NEVER_PATTERNS or _LOOKS_EXACT.fullmatch(name):
        raise ValueError(f"{shown} matches no tensor")
    try:
        re.compile(rule.pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{shown} is not a regular expression: {error}") from None
    if not (names := match(rule.pattern)):
        raise ValueError(f"{shown} matches no tensor")
    return [by_name[each.lower()] for each in names]


def _check_holds(type_id: int, tensors: Sequence[Tensor]) -> None:
    if not is_writable(type_id) and any(tensor.type_id != type_id for tensor in tensors):
        raise ValueError(f"the engine cannot write {type_name(type_id)}")
    if unfit := [tensor for tensor in tensors if not can_hold(type_id, tensor)]:
        more = f" (and {len(unfit) - 1} more)" if len(unfit) > 1 else ""
        raise ValueError(
            f"{type_name(type_id)} needs rows that are a multiple of "
            f"{TENSOR_TYPES[type_id].block_values}, and those of {unfit[0].name} are "
            f"{unfit[0].shape[0]} long{more}"
        )


def _overruled_notice(lines: Sequence[int]) -> Iterator[str]:
    if lines:
        listed = ", ".join(map(str, lines[:10])) + (", ..." if len(lines) > 10 else "")
        yield f"The first match wins, so these lines of the recipe change nothing: {listed}."
