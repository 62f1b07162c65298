"""Jinja, set up as the authors of chat templates expect it (as in Hugging Face transformers)."""

import json
from datetime import datetime
from functools import lru_cache
from typing import Any, ClassVar, NoReturn

from jinja2 import Template, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from runtime.protocol import RenderTemplate, Unworkable


class _Refusal(Exception):
    pass


class _GenerationTag(Extension):
    """`{% generation %}` marks text for training, and changes nothing here."""

    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def render(job: RenderTemplate) -> str | Unworkable:
    try:
        return _compile(job.template).render(job.variables)
    except _Refusal as refusal:
        return Unworkable(str(refusal), refused=True)
    except Exception as error:
        return Unworkable(f"{type(error).__name__}: {error}", refused=False)


@lru_cache(maxsize=2)
def _compile(template: str) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
    )
    # Jinja's own filter escapes HTML, which models never saw in training.
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    return environment.from_string(template)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise _Refusal(message)
