"""Says which tensors the engine turned down, a family at a time."""

import re
from collections import Counter
from collections.abc import Sequence

from launcher.models.layout import ModelLayout, family_of

TIMES = "\N{MULTIPLICATION SIGN}"
_NAMED_FAMILIES = 8
_LOAD_BEGINS = "llama_model_loader: loaded meta data"


def describe_tensor_fault(reason: str, log: Sequence[str], model: ModelLayout) -> str | None:
    if "wrong number of tensors" in reason:
        return _unused(log, model)
    if match := re.search(r"tensor '(.+)' has wrong shape; expected ([\d, ]+), got", reason):
        return _misshapen(match[1], match[2], model)
    if match := re.search(r"tensor '(.+)' not found|missing tensor '(.+)'", reason):
        return _missing(match[1] or match[2], model)
    return None


def _unused(log: Sequence[str], model: ModelLayout) -> str | None:
    """The engine counts them; the names are the header's, minus those that it logged loading."""
    start = max((n for n, line in enumerate(log) if line.startswith(_LOAD_BEGINS)), default=0)
    asked_for = (re.search(r"(?:loading|has unused) tensor (\S+)", line) for line in log[start:])
    loaded = {match[1] for match in asked_for if match}
    unused = [tensor.name for tensor in model.tensors if tensor.name not in loaded]
    families = Counter(map(family_of, unused))
    only_member = {family_of(name): name for name in unused}
    if not (loaded and families):
        return None
    named = [
        f"{family} {TIMES}{count}" if count > 1 else only_member[family]
        for family, count in families.most_common(_NAMED_FAMILIES)
    ]
    more = " and others" if len(families) > _NAMED_FAMILIES else ""
    total = families.total()
    tensors = f"{total} tensor{'s' if total > 1 else ''}"
    return f"it has {tensors} this engine does not use: {', '.join(named)}{more}"


def _misshapen(name: str, expected: str, model: ModelLayout) -> str | None:
    shape = next((tensor.shape for tensor in model.tensors if tensor.name == name), None)
    if shape is None:
        return None
    alike = sum(family_of(x.name) == family_of(name) and x.shape == shape for x in model.tensors)
    subject = f"{family_of(name)} {TIMES}{alike}" if alike > 1 else name
    wanted = [int(size) for size in expected.split(",")]
    while len(wanted) > len(shape) and wanted[-1] == 1:
        wanted.pop()
    return f"{subject} has the wrong shape: {list(shape)}, where the metadata calls for {wanted}"


def _missing(name: str, model: ModelLayout) -> str:
    family = family_of(name)
    absent_everywhere = family != name and all(family_of(x.name) != family for x in model.tensors)
    return f"the tensor {name} is missing{f', as is every {family}' if absent_everywhere else ''}"
