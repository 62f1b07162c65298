"""A grammar that allows nothing but a call of one of some tools."""

import re
from collections.abc import Mapping

from runtime.chat.families.family import Family
from runtime.chat.grammars.gbnf import literal

# Strings and character classes come first, so that the words in them are left alone.
_GBNF_ITEM = re.compile(
    r'"(?:\\.|[^"\\])*"|\[(?:\\.|[^\]\\])*\]|\{[\d, ]*\}|(?P<rule>[a-zA-Z0-9-]+)'
)


def call_grammar(family: Family, arguments_by_name: Mapping[str, str]) -> str:
    """`arguments_by_name` holds a whole grammar for each tool's arguments."""
    choices, rules = [], []
    for number, (name, grammar) in enumerate(arguments_by_name.items()):
        before, after = family.frame(name)
        choices.append(f"{literal(before)} t{number}-root {literal(after)}")
        rules.append(_with_prefix(grammar, f"t{number}-"))
    return "\n".join([f"root ::= {' | '.join(choices)}", *rules])


def _with_prefix(grammar: str, prefix: str) -> str:
    return _GBNF_ITEM.sub(lambda item: (prefix if item["rule"] else "") + item[0], grammar)
