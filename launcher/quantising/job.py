"""A quantisation from start to end. All that can be wrong is found before the work starts."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from launcher.hardware.bandwidth import with_bandwidth
from launcher.hardware.cpu import probe_cpu
from launcher.models.checks import check_text_model, check_vocabulary
from launcher.models.layout import ModelLayout
from launcher.models.tensor_types import TENSOR_TYPES
from launcher.new_files import check_new, check_room
from launcher.planning.inputs import LEAST_AUTOMATIC_CONTEXT, plan_inputs
from launcher.planning.options import LoadOptions
from launcher.planning.request import ResidentRequest
from launcher.planning.residents import make_plan
from launcher.probing.short_lived_engine import short_lived_engine
from launcher.probing.simulated_machine import SimulatedMachine
from launcher.probing.sizer import Sizer
from launcher.progress import Progress
from launcher.quantising.fit import Fitter, Types
from launcher.quantising.importance import read_importance
from launcher.quantising.quantiser import Quantiser, retyped, type_counts
from launcher.quantising.recipe import apply_recipe, read_recipe
from launcher.quantising.report import preview_text
from launcher.quantising.types import MIXES, ONLY_WITH_IMPORTANCE, mix_of, type_name
from launcher.quantising.user_files import read_text
from launcher.units import size_text
from runtime.errors import DoesNotFit, UsageError
from runtime.protocol import Reading

# No token is longer on average, so more of a text need not be read.
_BYTES_FOR_A_TOKEN = 32
_LEAST_TEXT_CHARACTERS = 400
_GET_IMPORTANCE = "Add --imatrix FILE, or --calibration TEXT to make one."


@dataclass(frozen=True)
class Request:
    model: ModelLayout
    # None only previews.
    target: Path | None
    # Empty to fit `machine`.
    mix: str
    machine: SimulatedMachine
    options: LoadOptions
    # Opens the files that would run beside the model, which only a fit needs.
    request_for: Callable[[ModelLayout], ResidentRequest]
    recipe: Path | None = None
    importance: Path | None = None
    calibration: Path | None = None
    text: Path | None = None
    most_tokens: int = 8192


def quantise(request: Request, progress: Progress) -> dict[str, Any]:
    model, target, options = request.model, request.target, request.options
    check_text_model(model)
    if target:
        check_new(target)
    threads = options.compute.threads_or(probe_cpu().cores)
    calibration, text = (_reading(request, x, threads) for x in (request.calibration, request.text))
    recipe = read_recipe(request.recipe) if request.recipe else None
    importance = read_importance(request.importance, model) if request.importance else {}
    if request.mix == ONLY_WITH_IMPORTANCE and not (importance or calibration):
        raise UsageError(f"{request.mix} needs an importance matrix.", _GET_IMPORTANCE)
    progress.stage("Choosing types")
    with short_lived_engine(options.engine.on_cpu(), ResidentRequest(model, options)) as engine:
        quantiser = Quantiser(engine, model, threads, progress)
        convertible, named = quantiser.convertible, dict[str, int]()
        if recipe:
            named, notices = apply_recipe(recipe, model.tensors, {*convertible}, quantiser.matching)
            named = {name: named[name] for name in convertible if name in named}
            progress.notices(notices)
        weighed = quantiser.multiplied if calibration else {*importance}
        if request.mix:
            stock = quantiser.stock_types(request.mix, weighed)
            types, mix, fitted = stock | named, request.mix, dict[str, Any]()
            mix = mix if {*stock.values()} & {*types.values()} else _commonest(model, types)
        else:
            types, fitted = _fit(request, quantiser, named, weighed)
            mix = fitted["base"]
        _check_importance(quantiser, types, weighed)
        result = retyped(model, types)
        parameters = sum(math.prod(tensor.shape) for tensor in model.tensors)
        report = {
            "path": None,
            "type": mix,
            "source_bytes": model.size_bytes,
            "size_bytes": result.size_bytes,
            "bits_per_weight": round(8 * result.size_bytes / parameters, 2),
            "tensor_types": type_counts(result),
            "fit": fitted or None,
            "quality": None,
        }
        progress.notices(_notices(request, types))
        if not target:
            return report
        progress.say(preview_text(report))
        check_room(target.parent, result.size_bytes, "Make room, or name a file on another drive.")
        if calibration:
            importance = {**quantiser.measure_importance(calibration)}
            _check_importance(quantiser, types, importance)
        quantiser.write(target, types, mix, importance)
        report["path"] = str(target.absolute())
        if text:
            progress.say(f"Wrote {target}")
            report["quality"] = asdict(quantiser.compare(target.absolute(), text))
        return report


def _reading(request: Request, path: Path | None, threads: int) -> Reading | None:
    if not path:
        return None
    check_vocabulary(request.model)
    text = read_text(path, "text", request.most_tokens * _BYTES_FOR_A_TOKEN, may_be_longer=True)
    if len(text.strip()) < _LEAST_TEXT_CHARACTERS:
        raise UsageError(
            f"{path.name} is too short to measure with.", "Give it some pages of text."
        )
    return Reading(text, request.most_tokens, threads)


def _fit(
    request: Request, quantiser: Quantiser, named: Types, weighed: set[str]
) -> tuple[dict[str, int], dict[str, Any]]:
    model = request.model
    context = request.options.context.tokens or min(
        LEAST_AUTOMATIC_CONTEXT, max(model.trained_context, 256)
    )
    options = request.options.placed_automatically().with_context(context)
    with Sizer(options.engine, request.machine) as sizer:
        if not sizer.machine.gpus:
            raise UsageError(
                "--fit fills GPUs, and the engine sees none here.",
                "Name their free memory, as in --gpus 24G,10G, or name a type such as Q4_K_M.",
            )
        to_run = replace(request.request_for(model), options=options)
        machine = with_bandwidth(sizer.machine, model.size_bytes)
        inputs = plan_inputs(to_run, machine, sizer.calibration)

    def fits(types: Types) -> bool:
        return make_plan(inputs.with_model(retyped(model, types))).is_wholly_on_gpus

    stock = {
        name: quantiser.stock_types(name, weighed) | {**named}
        for name in MIXES
        if weighed or name != ONLY_WITH_IMPORTANCE
    }
    size = {name: retyped(model, types).size_bytes for name, types in stock.items()}
    usable = {
        name: stock[name]
        for name in sorted(stock, key=size.__getitem__)
        if size[name] <= max(model.size_bytes, min(size.values()))
        and not quantiser.lacking_importance(stock[name], weighed)
    }
    fitter = Fitter(model, fits)
    if not (base := fitter.best_stock(usable)):
        smallest = next(iter(usable or stock))
        _check_importance(quantiser, stock[smallest], weighed)
        smaller = "" if weighed else " With --imatrix or --calibration, smaller types can be made."
        raise DoesNotFit(
            f"Even {smallest}, with {size_text(size[smallest])}, does not fit wholly on the GPUs "
            f"at a context of {context}.",
            f"Lower --contextsize or --autofitpadding, or add --quantkv q8_0.{smaller}",
        )
    types = fitter.raised(stock[base], [x for x in quantiser.convertible if x not in named])
    return types, {"base": base, "base_bytes": size[base], "contextsize": context}


def _check_importance(
    quantiser: Quantiser, types: Types, known: Mapping[str, Any] | set[str]
) -> None:
    if lacking := quantiser.lacking_importance(types, known):
        name = lacking[0].name
        more = f" and {len(lacking) - 1} more" if len(lacking) > 1 else ""
        raise UsageError(
            f"{type_name(types[name])} needs an importance matrix, and there is none for {name}"
            f"{more}.",
            "Choose a larger type for those." if known else _GET_IMPORTANCE,
        )


def _commonest(model: ModelLayout, types: Types) -> str:
    weights: Counter[int] = Counter()
    for tensor in model.tensors:
        if tensor.name in types:
            weights[types[tensor.name]] += math.prod(tensor.shape)
    return mix_of(weights.most_common(1)[0][0])


def _notices(request: Request, types: Types) -> Iterator[str]:
    changed = [x for x in request.model.tensors if types.get(x.name, x.type_id) != x.type_id]
    if not changed:
        yield "No tensor changes its type, so the result is a copy."
    if any(TENSOR_TYPES[tensor.type_id].block_values > 1 for tensor in changed):
        yield "The source is quantised already. One in 16 bits would give a better result."
    if request.text and request.text == request.calibration:
        yield "The calibration text is also the test text, which flatters the result."
    yield from request.model.suspicions
