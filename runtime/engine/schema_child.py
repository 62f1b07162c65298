"""Entry point of the process that turns JSON schemas into grammars."""

from runtime.host.sandbox import work_for_parent
from runtime.native.schemas import convert

work_for_parent(convert)
