"""What a command line means. As a script, it prints every spelling that its release takes."""

import argparse
import json
from unittest import mock

from launcher.cli.main import COMMANDS, main
from launcher.settings.command_line import parse_command_line
from launcher.settings.kinds import Switch
from launcher.settings.option import flags_of
from launcher.settings.options import ALL_OPTIONS
from launcher.settings.reading import Unset
from runtime.errors import UsageError

_SAMPLES = [
    line.split()
    for line in (
        *("512", "2", "1", "0.5", "a.gguf", "a=CPU", "a=int:1", '{"a":1}', "127.0.0.1:1"),
        *("a.pem b.pem", "1 1", "name 80 1024", "a.csv", "a.jsondb", "0", ""),
    )
]


def meaning(*words):
    """The values by key, or None if the words are refused."""
    try:
        values = parse_command_line(words)
    except UsageError:
        return None
    return json.loads(json.dumps(values, default=lambda x: None if x is Unset else str(x)))


def own_flags(command):
    """Whether each takes a value. They are read by the first parser that the command runs."""

    class Reached(BaseException):
        pass

    def stop(parser, *_):
        raise Reached(parser)

    with mock.patch.object(argparse.ArgumentParser, "parse_known_args", stop):
        try:
            main([command])
        except Reached as reached:
            (parser,) = reached.args
    actions = {} if parser.allow_abbrev else parser._option_string_actions
    return {flag: action.nargs != 0 for flag, action in actions.items()}


def _declared():
    for option in ALL_OPTIONS:
        yield from ((flag, option.kind) for flag in option.flags)
        for old in option.old_keys:
            yield from ((flag, old.kind or option.kind) for flag in flags_of(old))
        if isinstance(option.kind, Switch):
            yield f"--no-{option.key}", option.kind


def _spellings(flag, kind):
    choices = [[str(choice)] for choice in getattr(kind, "choices", ())][::-1]
    samples = [[]] if kind.words == 0 else [*choices, *_SAMPLES]
    words = next(words for words in samples if meaning(flag, *words) is not None)
    values = meaning(flag, *words)
    prefixes = (flag[:length] for length in range(2, len(flag)))
    short = [x for x in prefixes if x != "--" and meaning(x, *words) == values]
    return {"words": words, "values": values, "abbreviations": short}


if __name__ == "__main__":
    keys = {x.key for option in ALL_OPTIONS for x in (option, *option.old_keys)}
    flags = {flag: _spellings(flag, kind) for flag, kind in _declared()}
    commands = {command: own_flags(command) for command in COMMANDS}
    print(json.dumps({"flags": flags, "commands": commands, "keys": sorted(keys)}))
