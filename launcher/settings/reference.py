"""`--help`, and the table in docs/reference/options.md."""

import json
import textwrap
from collections.abc import Iterator
from typing import Any

from launcher.settings.kinds import Choice, Integer
from launcher.settings.option import Fate, Group, Option, Risk, flags_of
from launcher.settings.options import ALL_OPTIONS

_HELP_COLUMN = 28
_HELP_WIDTH = 100
_RISKS = {
    Risk.RUNS_PROGRAM: "runs a program",
    Risk.NETWORK: "network",
    Risk.WRITES_FILE: "writes a file",
    Risk.SECRET: "secret",
}
_INTRODUCTION = """\
# Options

This page is generated from the declarations in `launcher/settings/options/` by
`python -m tests.docs.generate`. It lists every flag and config key, KoboldCpp's among them.

| Status | Meaning |
|---|---|
| takes effect | It works. |
| accepted | Pannier accepts it and does nothing, because it has no meaning in this engine. |
| left out | It asks for something that Pannier lacks. The text model still runs, and one notice \
names what was left out. The value is kept when you save. |

A flag may be shortened to any unambiguous start, and `--no-KEY` turns off a switch that a config
turns on. A file's `promptlimit` and `istemplate` are ignored. [Configs](configs.md) has the rules
for files. "Saved as" is what a saved config holds for a value that you have not set."""


def flags_help() -> str:
    """Only what takes effect; the rest is in the reference."""
    return "\n\n".join(
        "\n".join([f"{group.value}:", *map(_help_entry, options)])
        for group in Group
        if (options := [x for x in _options_of(group) if x.fate is Fate.EFFECTIVE])
    )


def reference_page() -> str:
    sections = (
        "\n".join(
            [
                f"## {group.value}\n",
                "| Key | Flags | Value | Default | Status | Notes |",
                "|---|---|---|---|---|---|",
                *map(_table_row, _options_of(group)),
            ]
        )
        for group in Group
    )
    return "\n\n".join([_INTRODUCTION, *sections]) + "\n"


def _options_of(group: Group) -> list[Option[Any]]:
    return [option for option in ALL_OPTIONS if option.group is group]


def _help_entry(option: Option[Any]) -> str:
    value = option.kind.placeholder
    shapes = {0: "", None: f" {value}", "?": f" [{value}]", "*": f" [{value} ...]"}
    usage = f"  {option.flags[0]}{shapes.get(option.kind.words, f' {value} ...')}"
    indent = " " * _HELP_COLUMN
    text = textwrap.fill(option.help, _HELP_WIDTH, initial_indent=indent, subsequent_indent=indent)
    return usage + text[len(usage) :] if len(usage) < _HELP_COLUMN else f"{usage}\n{text}"


def _table_row(option: Option[Any]) -> str:
    flags = dict.fromkeys([*option.flags, *(x for old in option.old_keys for x in flags_of(old))])
    cells = (
        f"`{option.key}`" if option.stored else "(flag only)",
        " ".join(f"`{flag}`" for flag in flags),
        option.kind.expected,
        _default_text(option),
        option.fate.value,
        " ".join(_notes(option)),
    )
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _default_text(option: Option[Any]) -> str:
    """Where an unset value is worked out, the declared default is only what a config holds."""
    declared = f"`{json.dumps(option.default)}`"
    return f"{option.when_unset} (saved as {declared})" if option.when_unset else declared


def _notes(option: Option[Any]) -> Iterator[str]:
    yield option.help
    if isinstance(option.kind, Integer) and option.kind.bare is not None:
        yield f"The bare flag is {option.kind.bare}."
    if isinstance(option.kind, Choice) and option.kind.old_spellings:
        spellings = option.kind.old_spellings.items()
        yield f"Also {', '.join(f'{old} for {new}' for old, new in spellings)}."
    if option.old_keys:
        yield f"Also read from {', '.join(f'`{old.key}`' for old in option.old_keys)}."
    if option.environment:
        yield f"Environment: `{option.environment}`."
    if option.risk:
        yield f"Risk: {', '.join(_RISKS[risk] for risk in option.risk)}."
