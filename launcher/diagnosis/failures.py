"""Turns a dead engine's log and exit status into a cause and a remedy."""

import re
import signal
import socket
from collections.abc import Sequence
from typing import NamedTuple

from launcher import storage
from launcher.diagnosis.cuda_errors import cuda_error
from launcher.diagnosis.engine_log import last_words
from launcher.diagnosis.out_of_memory import NO_THREAD, out_of_memory
from launcher.diagnosis.tensor_faults import describe_tensor_fault
from launcher.hardware.workers import flags_without_workers, worker_endpoints
from launcher.planning.options import EngineOptions
from launcher.planning.request import ResidentRequest
from launcher.settings.options.reuse import DRAFT_MODEL
from runtime import ENGINE
from runtime.bundle import IS_BUNDLED
from runtime.errors import EngineError
from runtime.host.link import EngineDied
from runtime.host.stalls import Stall
from runtime.logs.redaction import withheld
from runtime.protocol import CPU
from runtime.roles import SPEECH, TEXT, TRANSCRIPTION, Role


class _Remedy(NamedTuple):
    text: str
    flags: tuple[str, ...] = ()


_USE_LESS_MEMORY = _Remedy(
    "Lower --contextsize or --gpulayers, close other programs, or choose a smaller model."
)
_USE_LESS_RAM = _Remedy("Lower --contextsize, close other programs, or choose a smaller model.")
_CHECK_THE_DRIVE = _Remedy(
    "Check that the model's drive is connected and healthy, and that you may read the file."
)
_TOO_NEW = (
    f"The file is damaged, or made for a different engine than Pannier's ({ENGINE}). "
    "Try another GGUF of the model, or update Pannier."
)
_REPORT = "If that keeps happening, report it with the engine's log."
_OWN_FAULT = "This is a fault in Pannier, and not in the model. Please report it."
_UNKNOWN_AT_LOAD = (
    "The log does not say why. Try the default settings, --usecpu, or another GGUF of the model, "
    "and report it."
)
_WORKER_CHECK_S = 1
_WINDOWS_ILLEGAL_INSTRUCTION = 0xC000001D
_WINDOWS_IN_PAGE_ERROR = 0xC0000006
_LEAST_WINDOWS_CRASH = 0xC0000000
_SIGKILL = 9

# llama.cpp's last word on a failure, as opposed to the lines that only repeat that it failed.
_REASON = re.compile(
    r"error loading model: (?:\w+: )?(.+)"
    r"|failed to initialize the context: (.+)"
    r"|^llama_init_from_model: (?!failed to init)(.*(?:requires?|not |cannot).*)"
    # Without the folders of the machine that built the engine.
    r"|^(?:[A-Za-z]:)?(?:[^:]*[\\/])?(?P<abort>[\w.-]+\.(?:c|cpp|cu|cuh|h|m):\d+: .+)"
    r"|^\s*what\(\):\s+(.+)"
    r"|^((?:\w+\.)*\w+Error(?:: .+)?)$"
)
_NAMED = re.compile(r"[\w.]+Error\b|[\w.-]+:\d+: ")
_OPENING = re.compile(r"loaded meta data with|(?P<projector>mtmd_model_loader|mtmd_init_from_file)")
_OTHER_WIDTH = re.compile(r"text model \(n_embd = (\d+)\) and mmproj \(n_embd = (\d+)\)")
_PROJECTOR_REASON = re.compile(r"mtmd_init_from_file: error: (?:.*: )?(.+)")
# The engine has refused the file, or has aborted in the code that reads it.
_FILE_AT_FAULT = re.compile(
    r"error loading model|failed to initialize the context"
    r"|^llama_init_from_model: .*(?:not |cannot)"
    r"|(?:gguf|llama-(?:model|hparams|vocab|arch)[\w-]*|models[\\/][\w.-]+)\.cpp:\d+: "
)
_UNREADABLE = re.compile(
    r"failed to open GGUF file .*\((.+)\)$|(?:failed to open .*|read error|mmap failed): (.+)"
)
_TRACEBACK = "Traceback (most recent call last):"
_REMEDIES = (
    (
        r"failed to map segment",
        _Remedy("Free some memory, and check that Pannier's folder is not mounted with noexec."),
    ),
    (
        r"not within the file bounds|failed to load model from",
        _Remedy("Check the file, or download it again."),
    ),
    (
        r"cache type|cache quantization|quantized V",
        _Remedy("This model needs --quantkv f16.", ("--quantkv", "f16")),
    ),
    (
        r"regex|Mismatched|Invalid .* in regular",
        _Remedy("Correct the pattern in --overridetensors."),
    ),
    (
        r"^(Attribute|Import|ModuleNotFound|FileNotFound)Error|shared library",
        _Remedy("Install Pannier again."),
    ),
)


def was_killed(death: EngineDied) -> bool:
    return death.status == -_SIGKILL and not death.stall


def explain(
    death: EngineDied, loading: bool, engine: EngineOptions, request: ResidentRequest | None
) -> EngineError:
    if death.refusal:
        cause, remedy = death.refusal.cause, _Remedy(death.refusal.remedy)
    else:
        reason, remedy = _reason_and_remedy(death, loading, engine, request)
        failed = f"could not load {request.title}" if loading and request else "stopped"
        if request and request.role is not TEXT:
            model = f"the {request.role.title} {request.title}"
            failed = f"could not load {model}" if loading else f"of {model} stopped"
            remedy = _encoder_remedy(remedy, request.role)
        cause = f"The engine {failed}: {reason}."
    return EngineError(cause, remedy.text + keep_log(death.log), remedy.flags)


def _encoder_remedy(remedy: _Remedy, role: Role) -> _Remedy:
    if remedy in (_USE_LESS_MEMORY, _USE_LESS_RAM):
        if role in (TRANSCRIPTION, SPEECH):
            return _Remedy("Close other programs, or choose a smaller model.")
        return _Remedy("Lower --embeddingsmaxctx, close other programs, or choose a smaller model.")
    return _Remedy(remedy.text, remedy.flags or (f"--{role.option_key}", ""))


def keep_log(log: Sequence[str]) -> str:
    """Returns a sentence that says where, with a space before it."""
    path = storage.logs_folder() / "engine.log"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(log) + "\n", encoding="utf-8")
    except OSError:
        return ""
    return f" The engine's log is in {path}"


def _reason_and_remedy(
    death: EngineDied, loading: bool, engine: EngineOptions, request: ResidentRequest | None
) -> tuple[str, _Remedy]:
    if death.stall:
        return _stall_reason(death.stall, loading, engine)
    if was_killed(death):
        reason = "it was killed (SIGKILL), which is also what the system does when memory runs out"
        return reason, _USE_LESS_MEMORY
    if death.status in (-signal.SIGILL, _WINDOWS_ILLEGAL_INSTRUCTION):
        advice = "Build the engine on this machine: start it with run.py, or install it again here."
        safest = _Remedy("Add --failsafe, and report it with the CPU's name.", ("--failsafe",))
        return (
            "it uses an illegal instruction, one that this CPU lacks",
            safest if IS_BUNDLED else _Remedy(advice),
        )
    model, endpoints = request.model if request else None, worker_endpoints(engine.workers)
    if lost := [endpoint for endpoint in endpoints if not _listens(endpoint)]:
        advice = "Start pannier worker there again, or take it out of --rpctargets."
        return f"the worker at {' and '.join(lost)} was lost", _Remedy(
            advice, flags_without_workers(endpoints, lost)
        )
    if loading and model and (gone := [part for part in model.parts if not part.exists()]):
        return f"{gone[0]} is no longer there", _Remedy("Put it back, or start with another model.")
    cuda = cuda_error(last_words(death))
    if cuda and not cuda.is_out_of_memory:
        return cuda.reason, _Remedy(cuda.remedy)
    reason = cuda.reason if cuda else _logged_reason(death, loading)
    if shortage := out_of_memory(death):
        if NO_THREAD.search(shortage.evidence):
            advice = f"{_USE_LESS_RAM.text} A limit on processes can cause this too."
            return "it ran out of memory in RAM, or may start no more threads", _Remedy(advice)
        if shortage.place == CPU:
            return f"it ran out of memory in RAM ({shortage.evidence or reason})", _USE_LESS_RAM
        return f"it ran out of memory ({reason})", _USE_LESS_MEMORY
    if fault := _system_fault(death, reason):
        return fault
    is_python_error = _TRACEBACK in death.log and "llama_decode failed" not in reason
    if loading and request and not is_python_error:
        if fault := _companion_fault(death, request, reason):
            return fault
        reason = describe_tensor_fault(reason, death.log, request.model) or reason
    for pattern, remedy in _REMEDIES:
        if re.search(pattern, reason):
            return reason, remedy
    if is_python_error:
        return reason, _Remedy(_OWN_FAULT)
    if not (loading and request):
        return reason, _Remedy(_REPORT)
    advice = _TOO_NEW if any(map(_FILE_AT_FAULT.search, last_words(death))) else _UNKNOWN_AT_LOAD
    if request.options.model.metadata_overrides:
        return reason, _Remedy(
            f"First try without --overridekv. If that is not it: {advice}", ("--overridekv", "")
        )
    return reason, _Remedy(advice)


def _system_fault(death: EngineDied, reason: str) -> tuple[str, _Remedy] | None:
    """What no model's content can cause."""
    if death.status == -signal.SIGTERM:
        return "another program has ended it (SIGTERM)", _Remedy("Start it again.")
    if death.status == _WINDOWS_IN_PAGE_ERROR or _signal_name(death) == "SIGBUS":
        return f"a file in use was cut short or cannot be read ({reason})", _CHECK_THE_DRIVE
    for line in last_words(death):
        if match := _UNREADABLE.search(line):
            return f"a file cannot be read ({match[match.lastindex or 0]})", _CHECK_THE_DRIVE
    return None


def _signal_name(death: EngineDied) -> str:
    """Windows lacks most of the names."""
    return next((each.name for each in signal.Signals if each == -death.status), "")


def _stall_reason(stall: Stall, loading: bool, engine: EngineOptions) -> tuple[str, _Remedy]:
    seconds, patience = f"{stall.seconds:.0f} seconds", "If it was only slow, raise --stalltimeout."
    if stall.is_frozen:
        reason = f"it was frozen for {seconds}, so Pannier ended it"
        return reason, _Remedy("If it was paused on purpose, use --stalltimeout 0.")
    suspects = [
        *(f"the worker at {endpoint}" for endpoint in worker_endpoints(engine.workers)),
        *(() if engine.hides_gpus else ("the GPU's driver",)),
        "the model's drive" if loading else "the drive",
    ]
    reason = f"it made no progress for {seconds}, so Pannier ended it"
    return reason, _Remedy(f"Check {', and '.join(suspects)}. {patience}")


def _companion_fault(
    death: EngineDied, request: ResidentRequest, reason: str
) -> tuple[str, _Remedy] | None:
    """The file that the engine opened last is the one that it failed on."""
    opened = next(filter(None, map(_OPENING.search, reversed(death.log))), None)
    companions = request.companions
    if opened and opened["projector"] and companions.projector:
        name, log = companions.projector.path.name, "\n".join(last_words(death))
        if widths := _OTHER_WIDTH.search(log):
            reason = f"it was made for a model {widths[2]} wide, and this one is {widths[1]} wide"
        elif logged := _PROJECTOR_REASON.search(log):
            reason = logged[1].rstrip(".")
        advice = "Give --mmproj the projector that was published with this model."
        return f"the projector {name} does not work with it: {reason}", _Remedy(
            advice, ("--mmproj", "")
        )
    name = companions.draft_model.path.name if companions.draft_model else ""
    if opened and name and name != request.model.path.name and name in opened.string:
        remedy = _Remedy("Try another GGUF of that model.", (f"--{DRAFT_MODEL.key}", ""))
        return f"the draft model {name} beside it failed: {reason}", remedy
    return None


def _logged_reason(death: EngineDied, loading: bool) -> str:
    for line in reversed(last_words(death)):
        if match := _REASON.search(line):
            reason = " ".join(match[match.lastindex or 0].split()).rstrip(".")
            if not loading:
                # After the error's name or place, it may quote a request.
                withheld(reason.partition(": ")[2] if _NAMED.match(reason) else reason)
            return f"it aborted at {reason}" if match["abort"] else reason
    if death.status < 0:
        return f"it ended on signal {-death.status} ({signal.strsignal(-death.status)})"
    if death.status >= _LEAST_WINDOWS_CRASH:
        return f"it crashed with Windows' status 0x{death.status:X}"
    return f"it ended with status {death.status}"


def _listens(endpoint: str) -> bool:
    """Our engine is dead by now, so we are not using the worker."""
    host, port = endpoint.split(":")
    try:
        socket.create_connection((host, int(port)), _WORKER_CHECK_S).close()
    except (OSError, UnicodeError):
        return False
    return True
