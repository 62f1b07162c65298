"""Entry point of the process that works on chat templates and JSON schemas."""

from runtime.chat.grammars.schemas import convert
from runtime.chat.sandbox import render
from runtime.host.sandbox import work_for_parent
from runtime.protocol import ConvertSchema

work_for_parent(lambda job: convert(job) if isinstance(job, ConvertSchema) else render(job))
