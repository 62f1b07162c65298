"""`pannier inspect`: a model's facts, and whether the engine can load it."""

import json
from collections.abc import Iterator, Sequence

from launcher.cli import files
from launcher.cli.console.terminal import show_error
from launcher.cli.model_header import model_header
from launcher.cli.own_flags import split_own_flags
from launcher.hardware.cpu import probe_cpu
from launcher.launching.options import load_options
from launcher.models.checks import check_vocabulary
from launcher.models.facts import facts_of, parameters_text
from launcher.models.header import LongArray, Value
from launcher.models.layout import ModelLayout
from launcher.models.tensor_types import TENSOR_TYPES
from launcher.planning.request import ResidentRequest
from launcher.probing.dry_runs import calibrate
from launcher.probing.short_lived_engine import short_lived_engine
from launcher.settings.command_line import parse_command_line
from launcher.settings.values import Settings
from launcher.texts import printable, shortened
from launcher.units import GIB, size_text
from runtime.errors import EngineError

_SHOWN_CHARACTERS = 100


def run(arguments: Sequence[str]) -> int:
    own, rest = split_own_flags(arguments, ["--json", "--tensor-types"])
    settings = files.settings_for(parse_command_line(rest))
    if "--json" in own and "--tensor-types" not in own:
        return _print_json(settings)
    with model_header(settings) as seen:
        if "--tensor-types" not in own:
            return show_model(seen.model, settings, everything=False)
        for tensor in seen.model.tensors:
            print(printable(f"{tensor.name}={TENSOR_TYPES[tensor.type_id].name.lower()}"))
        return 0


def show_model(model: ModelLayout, settings: Settings, everything: bool) -> int:
    lines = [*(_listing(model) if everything else ()), *_fact_lines(model)]
    print(*map(printable, lines), sep="\n", flush=True)
    if fault := _fault(model, settings):
        show_error(fault)
        return fault.exit_code
    print(printable(f"{'Diagnosis':<14}{' '.join([_all_clear(model), *model.suspicions])}"))
    return 0


def _print_json(settings: Settings) -> int:
    facts: dict[str, object] = {}
    try:
        with model_header(settings) as seen:
            facts, fault = facts_of(seen.model), _fault(seen.model, settings)
    except EngineError as error:
        fault = error
    problem = fault and {"cause": fault.cause, "remedy": fault.remedy}
    print(json.dumps(facts | {"problem": problem}, indent=2))
    if fault:
        show_error(fault)
    return fault.exit_code if fault else 0


def _fault(model: ModelLayout, settings: Settings) -> EngineError | None:
    # The verdict is on this file, so nothing runs beside it.
    alone = ResidentRequest(model, load_options(settings))
    try:
        with short_lived_engine(alone.options.engine.on_cpu(), alone) as engine:
            calibrate(engine, probe_cpu(), alone)
    except EngineError as error:
        return error
    return None


def _all_clear(model: ModelLayout) -> str:
    try:
        check_vocabulary(model)
    except EngineError as lack:
        return f"The engine accepts its tensors. {lack}"
    return "The engine accepts it."


def _fact_lines(model: ModelLayout) -> Iterator[str]:
    facts = facts_of(model)
    size = (
        f"{model.size_bytes / GIB:.2f} GiB"
        if model.size_bytes >= GIB
        else size_text(model.size_bytes)
    )
    parameters = parameters_text(facts["parameters"])
    types = ", ".join(f"{number} {name}" for name, number in facts["tensor_types"].items())
    rows = {
        "File": f"{model.path}{f' (in {len(model.parts)} parts)' if model.parts[1:] else ''}",
        "Name": facts["name"],
        "Architecture": f"{model.architecture}, {model.block_count} blocks",
        "Experts": model.expert_count
        and f"{facts['active_experts']} of {model.expert_count} for each token",
        "Size": f"{size}, {parameters} parameters, {facts['bits_per_weight']} bits a weight",
        "Quantisation": facts["quantisation"],
        "Tensors": f"{len(model.tensors)}: {types}",
        "Context": f"trained on {model.trained_context} tokens",
        "Vocabulary": f"{facts['vocabulary_size']} tokens" if model.has_vocabulary else "none",
        "Chat template": "yes" if facts["has_chat_template"] else "none",
    }
    return (f"{label:<14}{value}" for label, value in rows.items() if value)


def _listing(model: ModelLayout) -> Iterator[str]:
    yield "Metadata:"
    yield from (f"  {key} = {_shown(value)}" for key, value in model.metadata.items())
    yield "Tensors:"
    for tensor in model.tensors:
        yield f"  {tensor.name}  {TENSOR_TYPES[tensor.type_id].name}  {list(tensor.shape)}"


def _shown(value: Value) -> str:
    text = f"[{value.length} items]" if isinstance(value, LongArray) else str(value)
    return shortened(text, _SHOWN_CHARACTERS)
