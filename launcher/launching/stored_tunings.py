"""Stores a tuning for each model, machine and engine build, and applies it where it is safe."""

import importlib.util
import json
import os
from dataclasses import replace
from pathlib import Path

from launcher import storage
from launcher.planning.inputs import Calibrate, PlanInputs
from launcher.planning.plan import Plan
from launcher.planning.residents import make_plan
from launcher.planning.tuning import TUNED_OPTIONS, Tuning, described, open_keys
from launcher.settings.options import hardware
from runtime import ENGINE

FORMAT_VERSION = 1
_THREAD_KEYS = (hardware.THREADS.key, hardware.BATCH_THREADS.key)


def tuning_path(inputs: PlanInputs) -> Path:
    model, cpu = inputs.model, inputs.machine.cpu
    gpus = [(gpu.name, gpu.description, gpu.total_bytes) for gpu in inputs.machine.gpus]
    facts = [model.path.name, model.size_bytes, cpu.cores, cpu.logical_cpus, gpus, _engine_build()]
    return storage.path_for("tuning", facts)


def remember(inputs: PlanInputs, tuning: Tuning) -> Path:
    path = tuning_path(inputs)
    stored = {"format": FORMAT_VERSION, "model": inputs.model.path.name, **vars(tuning)}
    storage.write_json(path, stored)
    return path


def with_stored_tuning(inputs: PlanInputs, calibrate: Calibrate) -> tuple[PlanInputs, list[str]]:
    path = tuning_path(inputs)
    try:
        tuning = _read(path)
    except FileNotFoundError:
        return inputs, []
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return inputs, [f"The tuning in {path} cannot be read. Run pannier tune again."]
    unset = open_keys(inputs.options)
    tuning = replace(tuning, values={x: tuning.values[x] for x in unset if x in tuning.values})
    tuned = with_tuning(inputs, tuning, calibrate)
    if not is_as_good(make_plan(tuned), make_plan(inputs)):
        # Other settings, or less free memory, than it was measured with.
        threads = {key: x for key, x in tuning.values.items() if key in _THREAD_KEYS}
        tuning = Tuning(threads, speed_factor=tuning.speed_factor)
        tuned = with_tuning(inputs, tuning, calibrate)
    changes = tuning.values or tuning.whole_layers
    return tuned, [f"Tuned for this machine: {described(tuning)}."] if changes else []


def with_tuning(inputs: PlanInputs, tuning: Tuning, calibrate: Calibrate) -> PlanInputs:
    tuned = inputs.with_options(tuning.applied_to(inputs.options))
    sizes_buffers = {hardware.BATCH.key, hardware.NO_FLASH_ATTENTION.key} & {*tuning.values}
    calibration = calibrate(tuned.request) if sizes_buffers else inputs.calibration
    return replace(tuned, calibration=calibration, tuning=tuning)


def is_as_good(tuned: Plan, plain: Plan) -> bool:
    """In all but speed."""

    def quality(plan: Plan) -> tuple[object, ...]:
        spec = plan.spec
        images = spec.projector and spec.projector.most_tokens
        return plan.problem is None, spec.context_tokens, spec.value_cache_type, images

    return quality(tuned) == quality(plain)


def _read(path: Path) -> Tuning:
    stored = json.loads(path.read_bytes())
    given, factor = stored["values"], float(stored["speed_factor"])
    if stored["format"] != FORMAT_VERSION or not 0 < factor < 1e3:
        raise ValueError
    values = {x.key: x.kind.parse(given[x.key]) for x in TUNED_OPTIONS if x.key in given}
    return Tuning(values, stored["whole_layers"] is True, factor)


def _engine_build() -> list[object]:
    """The libraries' sizes tell flavours, compilers and patches apart, without loading any."""
    package = importlib.util.find_spec("llama_cpp")
    assert package and package.origin
    folder = Path(os.environ.get("LLAMA_CPP_LIB_PATH") or Path(package.origin).parent / "lib")
    return [ENGINE, *((path.name, path.stat().st_size) for path in sorted(folder.glob("*ggml*")))]
