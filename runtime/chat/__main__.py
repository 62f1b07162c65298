"""Entry point of the process that works on chat templates, JSON schemas and images."""

from runtime.chat.grammars.schemas import convert
from runtime.chat.sandbox import render
from runtime.host.sandbox import work_for_parent
from runtime.protocol import ConvertSchema, MeasureImage, RenderTemplate


def work(job: ConvertSchema | MeasureImage | RenderTemplate) -> object:
    if isinstance(job, MeasureImage):
        # Few servers ever see an image.
        from runtime.pictures import measure

        return measure(job)
    return convert(job) if isinstance(job, ConvertSchema) else render(job)


work_for_parent(work)
