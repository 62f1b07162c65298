"""The reader's tasks, and the source whose errors belong to each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Section:
    title: str
    # What to do about an error that names no remedy of its own.
    advice: str
    # The starts of paths. Of those that match a file, the longest counts.
    sources: tuple[str, ...]


SECTIONS = (
    Section(
        "Install and start Pannier",
        "These come from `run.py`, and from the single executable as it unpacks.",
        ("build_spec/", "run.py"),
    ),
    Section(
        "Give flags and open configs",
        "If a message names no remedy, correct the value that it names. "
        "[Options](options.md) says what each option accepts.",
        ("launcher/", "runtime/api/request_defaults", "runtime/chat/adapter"),
    ),
    Section(
        "Find, download and delete models",
        "If a download breaks off, run the same command again to resume it.",
        (
            *("launcher/downloads/", "launcher/library/", "launcher/launching/client_pulls"),
            *("launcher/cli/pull", "launcher/cli/search", "launcher/cli/models"),
            *("launcher/cli/for_window/login", "launcher/models/folders"),
        ),
    ),
    Section(
        "Open a model file",
        "`pannier inspect MODEL` checks a file without loading its weights.",
        ("launcher/models/", "launcher/launching/model_files"),
    ),
    Section(
        "Fit, load and run a model",
        "If the engine fails after it has loaded, the same reasons follow `The engine stopped:`. "
        "If a message names no remedy, read "
        "[the engine's log](../troubleshooting.md#the-model-does-not-load), and report the error.",
        (
            *("runtime/", "launcher/diagnosis/", "launcher/planning/", "launcher/probing/"),
            *("launcher/launching/", "launcher/hardware/", "launcher/cli/console/exits"),
        ),
    ),
    Section(
        "Start, stop and connect to a server",
        "`pannier status` shows which servers are running, and their state.",
        (
            *("runtime/api/http/", "launcher/running/", "launcher/connecting/"),
            *("launcher/cli/connect", "launcher/cli/stop", "launcher/cli/status"),
            *("launcher/cli/worker", "launcher/launching/endpoints"),
        ),
    ),
    Section(
        "Send API requests",
        "A message that starts with a field's name means that the request is at fault. If it names "
        "no remedy, correct that field. The server describes every field at `/docs`. "
        "The check of a field's type and range has its own words, such as `Input should be a valid "
        "integer`.",
        (
            *("runtime/api/", "runtime/api/http/bodies", "runtime/serving/", "runtime/chat/"),
            *("runtime/engine/", "runtime/workers/", "runtime/sandbox/", "runtime/pictures"),
            *("runtime/host/sandbox", "runtime/native/constraints", "runtime/native/grammars"),
            *("runtime/story_slots", "runtime/conversation_store"),
        ),
    ),
    Section(
        "Use speech",
        "If a message about a model or a voice names no remedy, download that again. If one about "
        "a recording names none, export the recording again, as WAV or MP3.",
        (
            *("runtime/speech/", "runtime/audio/", "runtime/api/audio/", "runtime/native/speech"),
            *("runtime/native/whisper", "runtime/workers/transcription", "assets/web/speech/"),
            *("launcher/models/voices", "launcher/models/whisper", "launcher/converting/whisper"),
            *("launcher/cli/speak", "launcher/cli/transcribe", "launcher/downloads/speech_models"),
        ),
    ),
    Section(
        "Use the chat page",
        "If a file is refused, correct what the message names, or export the file again from the "
        "app that made it. If the server cannot be reached, start Pannier again.",
        ("assets/web/",),
    ),
    Section(
        "Use the window",
        "Help > Copy report collects what a bug report needs.",
        ("launcher/gui/",),
    ),
    Section(
        "Use a tunnel, the AI Horde, MCP servers and web search",
        "If a message names no remedy, check that the other service is running and can be reached.",
        ("runtime/services/", "launcher/launching/mcp_file", "launcher/downloads/cloudflared"),
    ),
    Section(
        "Run Pannier as a service, or add it to the menu",
        "`pannier service install CONFIG --dry-run` shows what would be installed.",
        ("launcher/desktop/", "launcher/cli/service", "launcher/cli/register"),
    ),
    Section(
        "Convert, quantise, tune and benchmark",
        "If a message names no remedy, correct the file or the line that it names.",
        (
            *("launcher/converting/", "launcher/quantising/", "launcher/tuning/"),
            *("launcher/checking/", "launcher/new_files", "launcher/cli/convert"),
            *("launcher/cli/quantize", "launcher/cli/tune", "launcher/cli/modes/benchmark"),
            *("runtime/native/quantiser", "runtime/loading/measuring"),
        ),
    ),
    Section(
        "Build the executable, or upgrade the engine",
        "See [Build the executable](../dev/building.md), [Windows](../dev/windows.md) and "
        "[Upgrade the engine](../dev/upgrading-the-engine.md).",
        tuple(
            f"build_spec/{name}"
            for name in ("patching", "windows/", "executable", "cuda_kit", "simulated_cuda")
        ),
    ),
)


def section_of(path: str) -> Section:
    matches = ((start, x) for x in SECTIONS for start in x.sources if path.startswith(start))
    return max(matches, key=lambda match: len(match[0]))[1]
