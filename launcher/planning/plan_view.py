"""A plan as text, and as JSON."""

from collections.abc import Iterator

from launcher.planning.alternatives import Alternative
from launcher.planning.overrides import as_text
from launcher.planning.plan import Plan
from launcher.planning.slowness import is_slow
from launcher.planning.verdict import ASSUMED_RAM, DevicePlan
from launcher.shell import command_text
from launcher.units import size_text, speed_text
from runtime.protocol import CPU
from runtime.roles import TEXT

_BAR_WIDTH = 40
LEGEND = "W weights  K KV cache  C compute  O other  . free  r reserve  ~ estimate"


def summary(plan: Plan) -> str:
    *gpus, ram = plan.devices
    spec = plan.spec
    if plan.role is not TEXT:
        where = f"on {spec.devices[0]}" if spec.devices else "on the CPU"
        limit = f", texts of up to {spec.context_tokens} tokens" if spec.pooling else ""
        return f"{plan.role.title} {where}{limit}"
    split = f" (split {' '.join(str(gpu.layers) for gpu in gpus)})" if len(gpus) > 1 else ""
    placed = f"{spec.gpu_layers} of {spec.gpu_layers + ram.layers} layers on GPU{split}"
    return (
        f"{placed if spec.devices else 'on the CPU'}, context {spec.context_tokens}, "
        f"{spec.threads} thread(s), {_speed(plan)}"
    )


def device_lines(plan: Plan) -> Iterator[str]:
    for device in plan.devices:
        use = device.use
        label, total = "RAM" if device.name == CPU else device.name, size_text(use.total_bytes)
        if device.description == ASSUMED_RAM:
            yield f"{label:<8}{total} needed"
        else:
            free = size_text(max(device.free_bytes, 0))
            yield f"{label:<8}[{_bar(device)}] {total} of {free}, {device.description}"
        if use.total_bytes:
            about = "~" if device.compute_is_estimate else ""
            yield (
                f"{'':<8}{device.layers} layer(s): weights {size_text(use.weights_bytes)}, "
                f"KV cache {size_text(use.cache_bytes)}, "
                f"compute {about}{size_text(use.compute_bytes)}, "
                f"other {size_text(use.other_bytes)}, reserve {size_text(device.reserve_bytes)}"
            )
        for resident in plan.before:
            if size := resident.bytes_on(device.name):
                model = f"the {resident.role.title} {resident.spec.model_path.name}"
                yield f"{'':<8}other includes {size_text(size)} for {model}"
    if saved := plan.spec.saved_ram_bytes:
        yield f"{'':<8}saved conversations may take {size_text(saved)} of what is free"


def as_flags(plan: Plan) -> str:
    """What would, beside the other flags that were given, make the same plan by hand."""
    gpus, spec = plan.devices[:-1], plan.spec
    words = ["--contextsize", spec.context_tokens, "--gpulayers", spec.gpu_layers]
    if len(gpus) > 1 and spec.gpu_layers:
        words += ["--tensor_split", *(gpu.layers for gpu in gpus)]
    if spec.tensor_overrides:
        words += ["--overridetensors", as_text(spec.tensor_overrides)]
    return command_text(words)


def alternative_line(alternative: Alternative) -> str:
    speed = _speed(alternative.plan)
    return f"  {alternative.change}: {alternative.gain}, {speed} ({alternative.flags})"


def as_json(plan: Plan) -> dict[str, object]:
    return {
        "fits": not plan.problem,
        "slow": is_slow(plan),
        "gpulayers": plan.spec.gpu_layers,
        "tensor_split": [gpu.layers for gpu in plan.devices[:-1]],
        "overridetensors": as_text(plan.spec.tensor_overrides),
        "contextsize": plan.spec.context_tokens,
        "ramcache_bytes": plan.spec.saved_ram_bytes,
        "estimated_tokens_per_s": round(plan.tokens_per_s, 2),
        "devices": [
            {
                "name": device.name,
                "kind": "cpu" if device.name == CPU else "gpu",
                "description": device.description,
                "free_bytes": device.free_bytes,
                "reserve_bytes": device.reserve_bytes,
                **vars(device.use),
                "compute_is_estimate": device.compute_is_estimate,
            }
            for device in plan.devices
        ],
        "residents": [
            {
                "role": resident.role.name,
                "path": str(resident.spec.model_path),
                "contextsize": resident.spec.context_tokens,
                "devices": [{"name": name, **vars(x)} for name, x in resident.footprint.items()],
            }
            for resident in plan.residents
        ],
    }


def _speed(plan: Plan) -> str:
    return "does not fit" if plan.problem else f"an estimated {speed_text(plan.tokens_per_s)}"


def _bar(device: DevicePlan) -> str:
    use = device.use
    scale = max(device.free_bytes, use.total_bytes, 1) / _BAR_WIDTH
    unused = max(0, device.spare_bytes - device.reserve_bytes)
    bar, total = "", 0
    for letter, size in zip("WKCO.", (*vars(use).values(), unused), strict=True):
        total += size
        bar = bar.ljust(round(total / scale), letter)
    return bar.ljust(_BAR_WIDTH, "r")
