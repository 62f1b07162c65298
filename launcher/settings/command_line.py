"""Reads KoboldCpp's command line: `[MODEL|CONFIG] [PORT] [flags]`."""

import argparse
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn, cast

from launcher.settings.kinds import Integer, Kind, Switch
from launcher.settings.near_misses import nearest
from launcher.settings.option import flags_of
from launcher.settings.options import ALL_OPTIONS
from launcher.settings.reading import Unset, read_values
from runtime.errors import UsageError
from runtime.logs.redaction import withheld
from runtime.long_paths import plain

CONFIG_SUFFIXES = (".kcpps", ".kcppt")
SEE_HELP = "See pannier --help."
# Word processors and chat programs turn "--" into one of the other two.
_DASHES = "-\N{EN DASH}\N{EM DASH}"
_MODEL_FILE = re.compile(r"^https?://|\.gguf$", re.IGNORECASE)
EXCLUSIVE_KEYS = (
    ("usecuda", "usevulkan", "usecpu", "useclblast"),
    ("usecuda", "usevulkan", "noblas", "useclblast"),
    ("model_param", "starter"),
    ("showgui", "skiplauncher"),
    ("usemmap", "nommap"),
    ("noflashattention", "flashattention"),
    ("noswa", "useswa"),
    *(("cli", other) for other in ("launch", "benchmark", "nomodel", "admin")),
)


@dataclass(frozen=True)
class _Given:
    flag: str
    raw: object


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = message.removeprefix("argument ")
        raise UsageError(f"{message[0].upper()}{message[1:]}.", SEE_HELP)


class _Record(argparse.Action):
    def __call__(self, _: Any, given: argparse.Namespace, words: Any, flag: Any = None) -> None:
        setattr(given, self.dest, _Given(flag, self.const if self.nargs == 0 else words))


def parse_command_line(arguments: Sequence[str]) -> dict[str, object]:
    """The values that it gives, by current key. `Unset` takes a file's value back."""
    given: dict[str, _Given] = {}
    remaining = []
    for word in arguments:
        if key := _negations().get(word):
            given[key] = _Given(word, False)
        elif (
            re.fullmatch(r"-[a-z_-]{3,}", word) and f"-{word}" in _flags() and word not in _flags()
        ):
            # argparse would read -threads as -t with the value "hreads".
            raise _unknown_flag(word)
        else:
            remaining.append(_spelled_out(word))
    namespace, positionals = _parser().parse_known_args(remaining)
    given |= vars(namespace)
    _add_positionals(
        given, [*_stray_model_words(given), *_files_after_bare_flags(given), *positionals]
    )
    for keys in EXCLUSIVE_KEYS:
        clash = [given[key].flag for key in keys if key in given and given[key].raw is not False]
        if len(clash) > 1:
            raise UsageError(f"{clash[0]} and {clash[1]} cannot go together.", "Give one of them.")
    raw = {key: each.raw for key, each in given.items()}
    values = read_values(raw, lambda key: given[key].flag)
    if values.get("host") is Unset:
        # Typed on purpose, it means what it means in KoboldCpp: every interface.
        values["host"] = "0.0.0.0"
    return values


def _spelled_out(word: str) -> str:
    """argparse would refuse a released abbreviation once a newer flag begins with it too."""
    typed, equals, value = word.partition("=")
    if not typed.strip("-") or typed in _flags():
        return word
    matches = {flag: release for flag, release in _flags().items() if flag.startswith(typed)}
    oldest = [flag for flag, release in matches.items() if release == min(matches.values())]
    return f"{oldest[0]}{equals}{value}" if len(oldest) == 1 < len(matches) else word


def _stray_model_words(given: dict[str, _Given]) -> list[str]:
    """--model swallows all words up to the next flag. Only more model files are meant for it."""
    if not (model := given.get("model_param")):
        return []
    first, *others = cast(list[str], model.raw)
    if is_config(first):
        del given["model_param"]
        return [first, *others]
    return [word for word in others if not (_MODEL_FILE.search(first) and _MODEL_FILE.search(word))]


def _files_after_bare_flags(given: dict[str, _Given]) -> list[str]:
    """In `--cachereuse model.gguf`, the file is not the flag's optional number."""
    files = []
    for key, _, kind in _declared():
        if key not in given or not isinstance(kind, Integer) or kind.bare is None:
            continue
        word = given[key].raw
        if isinstance(word, str) and (_MODEL_FILE.search(word) or is_config(word)):
            given[key] = _Given(given[key].flag, kind.bare)
            files.append(word)
    return files


def is_config(word: str) -> bool:
    return plain(word).lower().partition("?")[0].endswith(CONFIG_SUFFIXES)


def _add_positionals(given: dict[str, _Given], words: list[str]) -> None:
    if unknown := [word for word in words if word.startswith(tuple(_DASHES)) and word != "--"]:
        raise _unknown_flag(unknown[0])
    for index, word in enumerate(word for word in words if word != "--"):
        names_model = any(key in given for key in ("model_param", "config", "starter"))
        if is_config(word):
            key, name = "config", "The config"
        elif word.isdecimal() and (index or names_model):
            key, name = "port", "The port"
        else:
            key, name = "model_param", "The model"
        if key in given:
            # Either may be a word of a prompt or a password.
            second, first = withheld(repr(word)), withheld(repr(_text(given[key].raw)))
            raise UsageError(
                f"{name} is given twice: {second} comes after {first}.",
                "Give it once, and put quotes around a path or a prompt that holds spaces.",
            )
        given[key] = _Given(name, word)


def _text(raw: object) -> str:
    return " ".join(raw) if isinstance(raw, list) else str(raw)


def _unknown_flag(word: str) -> UsageError:
    flag = word.partition("=")[0]
    meant = nearest(flag, {known: known for known in (*_flags(), *_negations())}, cutoff=0.7)
    return UsageError(f"There is no flag {flag}.", f"Did you mean {meant}?" if meant else SEE_HELP)


def _declared() -> Iterator[tuple[str, tuple[str, ...], Kind[Any]]]:
    for option in ALL_OPTIONS:
        yield option.key, option.flags, option.kind
        for old in option.old_keys:
            yield old.key, flags_of(old), old.kind or option.kind


@cache
def _flags() -> dict[str, int]:
    """With the release that added each."""
    return {
        flag: option.since_release
        for option in ALL_OPTIONS
        for flags in (option.flags, *map(flags_of, option.old_keys))
        for flag in flags
    }


@cache
def _negations() -> dict[str, str]:
    """--no-KEY takes back a switch. Kept from argparse, so that it spoils no abbreviation."""
    return {f"--no-{each.key}": each.key for each in ALL_OPTIONS if isinstance(each.kind, Switch)}


@cache
def _parser() -> Parser:
    parser = Parser(add_help=False, argument_default=argparse.SUPPRESS)
    # Several options may share one old key.
    for flags, (key, kind) in {
        flags: (key, kind) for key, flags, kind in _declared() if flags
    }.items():
        parser.add_argument(*flags, dest=key, action=_Record, nargs=kind.words, const=kind.bare)
    return parser
