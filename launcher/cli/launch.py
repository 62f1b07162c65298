"""`pannier [MODEL|CONFIG] [PORT] [flags]`: KoboldCpp's command line."""

import os
from collections.abc import Sequence

from launcher.cli import files
from launcher.cli.benchmark import benchmark
from launcher.cli.chat import chat
from launcher.cli.devices import show_devices
from launcher.cli.inspect import show_model
from launcher.cli.prompt import print_completion
from launcher.cli.serve import serve
from launcher.cli.terminal import show_notices
from launcher.cli.worker import lend_devices
from launcher.settings.command_line import parse_command_line
from launcher.settings.option import Risk
from launcher.settings.options import ALL_OPTIONS
from launcher.settings.options import run as options
from launcher.settings.options.text import MODEL
from launcher.settings.options.workers import RPC_MODE
from launcher.settings.paths import find_setting
from launcher.settings.saving import save_config, save_template
from launcher.settings.values import Settings, Source
from runtime import __version__
from runtime.errors import UsageError


def run(arguments: Sequence[str]) -> int:
    flags = parse_command_line(arguments)
    if flags.get(options.VERSION.key):
        print(__version__)
        return 0
    settings = files.settings_for(flags)
    if settings[options.EXPORT_CONFIG] or settings[options.EXPORT_TEMPLATE]:
        _export(settings)
        return 0
    _refuse_absent_actions(settings)
    if typed := settings[options.ANALYZE]:
        return show_model(find_setting(settings, typed, "analyze"), settings, everything=True)
    if settings[options.TEST_MEMORY]:
        show_devices(settings, as_json=False)
        return 0
    if settings[RPC_MODE] == "host":
        lend_devices(settings)
        return 0
    files.require_model(settings)
    show_notices(settings.notices)
    # A flag beats the way of running that a config holds.
    ways = (
        (options.TERMINAL_CHAT, chat),
        (options.BENCHMARK, benchmark),
        (options.PROMPT, print_completion),
    )
    asked = [(option, way) for option, way in ways if settings[option]]
    asked.sort(key=lambda entry: settings.source(entry[0]) is not Source.FLAG)
    (asked[0][1] if asked else serve)(settings)
    return 0


def _export(settings: Settings) -> None:
    show_notices(settings.notices)
    show_notices(
        f"{option.environment} is not saved: set it again wherever this config is used."
        for option in ALL_OPTIONS
        if Risk.SECRET in option.risk and settings.source(option) is Source.ENVIRONMENT
    )
    if settings[options.EXPORT_CONFIG]:
        saved = save_config(settings, settings[options.EXPORT_CONFIG])
        print(saved)
        old, model = settings.config_path, settings[MODEL]
        moved = old and model and saved.absolute().parent / model != old.parent / model
        if old and moved and os.path.isfile(old.parent / model):  # noqa: PTH113
            show_notices(
                [f"The model's path is relative, and it is in {old.parent}, not beside {saved}."]
            )
    if settings[options.EXPORT_TEMPLATE]:
        print(save_template(settings, settings[options.EXPORT_TEMPLATE]))


def _refuse_absent_actions(settings: Settings) -> None:
    """These flags mean "do this and exit", so serving in their place would be a surprise."""
    for option in ALL_OPTIONS:
        if option.feature and not option.stored and settings[option]:
            cause = f"--{option.key} asks for {option.feature}, which Pannier does not have."
            raise UsageError(cause, "Leave the flag out.")
