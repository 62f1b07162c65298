"""The `pannier` command."""

import contextlib
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from launcher.cli.console.exits import explained
from launcher.settings.near_misses import nearest
from runtime.errors import UsageError
from runtime.streams import prepare_streams

# Each is a module of this package, with a function run(arguments) that returns the exit code.
COMMANDS = {
    "status": ("status [--json]", "Show your running servers, their models, memory and queue."),
    "stop": (
        "stop [PORT...|--all] [--force]",
        "Stop a running server, and wait until it has ended. --force kills one that hangs.",
    ),
    "connect": (
        "connect [CLIENT [PORT | MODEL|CONFIG [flags]]] [--model NAME] [--url URL]\n"
        "      [--shell bash|powershell|cmd] [--json]",
        "Print the settings for a client, such as sillytavern. Without CLIENT, list the clients.",
    ),
    "service": (
        "service install CONFIG [--name NAME] [--dry-run] | remove [--name NAME]\n"
        "      | run CONFIG [flags]",
        "Start a server at every login, and restart it if it fails. The service itself uses run.",
    ),
    "devices": ("devices [--json]", "Show the GPUs, CPU and RAM, and what the engine can use."),
    "check": (
        "check [--device CUDA0|--usecpu|--usecuda [N]|--usevulkan [N...]] [--threads N]\n"
        "      [--rpctargets HOST:PORT] [--rpcmode connect] [--autofitpadding MIB]\n"
        "      [--gpureserve MIB...] [--failsafe] [--noavx2] [--json]",
        "Test that each GPU gives correct results, with the VRAM use and speed that were planned.",
    ),
    "inspect": (
        "inspect MODEL [--tensor-types] [--json]",
        "Show a model's size and architecture, and anything that would stop it from loading.",
    ),
    "plan": (
        "plan MODEL|CONFIG|--example 72b [--gpus 24G,9740M] [--ram 64G] [flags] [--json]",
        "Show whether a model fits in VRAM and RAM, here or on a machine that you describe.",
    ),
    "tune": (
        "tune MODEL|CONFIG [flags] [--seconds 300] [--forget]",
        "Measure the fastest settings for a model on this machine, and use them from then on.",
    ),
    "worker": (
        "worker [--rpchost ADDRESS] [--rpcport N]",
        "Let Pannier on another machine use this machine's GPUs, over RPC.",
    ),
    "config": (
        "config [FILE] [flags] [--json]",
        "Show the value of each setting, and where that value comes from.",
    ),
    "register": (
        "register [--remove]",
        "Add Pannier to the applications menu, and open .kcpps and .gguf files with it.",
    ),
    "cache": ("cache [--clear]", "Show or delete the conversations that are saved on disk."),
    "models": (
        "models [FOLDER...] [--add FOLDER] [--remove FOLDER] [--refresh] [--json]\n"
        "      | --delete NAME [--yes|--dry-run]",
        "List the models in your folders and in Hugging Face's, LM Studio's and Ollama's stores.",
    ),
    "search": (
        "search [WORDS...] [--purpose chat|stories|code|vision|embeddings] [--limit 10]\n"
        "      [--gpus 24G] [--ram 64G] [flags] [--json]",
        "Find models on Hugging Face, and see which fit here. Without WORDS, show the catalogue.",
    ),
    "pull": (
        "pull owner/repo[:QUANT]|LINK|CONFIG|recommended|starter|whisper|voice\n"
        "      [--dry-run] [--nommproj] [--json]",
        "Download a model, and print its path. Without QUANT, choose the best one that fits.",
    ),
    "convert": (
        "convert FOLDER|owner/repo|PIECE [OUT] [--type auto|f32|f16|bf16|q8_0] [--json]",
        "Convert Llama, Mistral, Qwen, LFM2, BERT or Whisper weights, or join .part1of2 files.",
    ),
    "quantize": (
        "quantize IN OUT TYPE|--fit [--gpus 24G] [--contextsize N] [--tensor-type-file RECIPE]\n"
        "      [--imatrix FILE|--calibration TEXT] [--text TEXT] [--tokens N] [--dry-run] [--json]",
        "Quantise a model to a type such as Q4_K_M, or to the largest mix that fits in VRAM.",
    ),
    "transcribe": (
        "transcribe FILE [--whispermodel FILE] [--language en] [--prompt WORDS] [--translate]\n"
        "      [--format text|srt|vtt] [--json] [flags]",
        "Speech to text: print what is said in a recording.",
    ),
    "speak": (
        "speak TEXT|- OUT.wav [--ttsmodel FILE] [--voice NAME] [--speed 1.0]\n"
        "      [--language en] [flags]",
        "Text to speech: read a text aloud into a .wav, .mp3, .opus, .ogg or .aac file.",
    ),
}
# In the first release, these words could only be the names of models' files.
_LATER_COMMANDS = ("check", "connect", "search", "service", "speak", "status", "stop", "transcribe")
_INTRODUCTION = """\
Runs a GGUF language model, with KoboldCpp's files, flags and API.

Usage: pannier [MODEL|CONFIG] [PORT] [flags]

With nothing to run, or with --showgui, it opens the window.

Examples:
  pannier --starter --prompt "Once upon a time"
  pannier model.gguf --contextsize 16384
  pannier old.kcpps --port 5002 --exportconfig new.kcpps
"""
_CLOSING = """\
KoboldCpp's other flags and spellings are accepted too: see docs/reference/options.md.
--no-KEY, as in --no-launch, turns off a switch that a config turns on."""


def main(arguments: Sequence[str] | None = None) -> int:
    prepare_streams()
    return explained(lambda: _dispatch(sys.argv[1:] if arguments is None else arguments))


def _dispatch(arguments: Sequence[str]) -> int:
    command = arguments[0] if arguments and _is_command(arguments[0]) else None
    if "--help" in arguments or "-h" in arguments or arguments[:1] == ["help"]:
        print(_command_help(command) if command else _help())
        return 0
    first = arguments[0] if arguments and not command else ""
    if first.isalpha() and not os.path.exists(first):  # noqa: PTH110
        meant = nearest(first, {name: name for name in COMMANDS}, cutoff=0.7)
        if meant:
            raise UsageError(
                f"There is no command or file {first}.", f"Did you mean pannier {meant}?"
            )
    module = importlib.import_module(f"launcher.cli.{command or 'launch'}")
    exit_code: int = module.run(arguments[1:] if command else arguments)
    sys.stdout.flush()
    return exit_code


def _is_command(word: str) -> bool:
    if word in _LATER_COMMANDS and Path(word).is_file():
        with contextlib.suppress(OSError), Path(word).open("rb") as file:
            return file.read(4) != b"GGUF"
    return word in COMMANDS


def _command_help(command: str) -> str:
    usage, summary = COMMANDS[command]
    return f"  pannier {usage}\n      {summary}"


def _help() -> str:
    from launcher.settings.reference import flags_help

    commands = "\n".join(map(_command_help, COMMANDS))
    return f"{_INTRODUCTION}\nCommands:\n{commands}\n\n{flags_help()}\n\n{_CLOSING}"
