"""The children that work on strangers' templates, schemas, replies and images."""

import asyncio
import hashlib
import logging
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from runtime.chat.calls import Parse
from runtime.errors import BadRequest
from runtime.host.sandbox import Sandbox
from runtime.protocol import (
    CompileCalls,
    CompileSchema,
    ConvertSchema,
    Image,
    MeasureImage,
    ParsedReply,
    ParseReply,
    ParserSpec,
    Unworkable,
)
from runtime.sampling import MAX_GRAMMAR_CHARACTERS, Constraint

# A chat sends its images again at every turn.
_KEPT_SIZES = 1024
_MODULE = "runtime.sandbox"

_log = logging.getLogger(__name__)


class Sandboxes:
    """All models share them. Each child starts at its first job."""

    def __init__(self) -> None:
        self.templates = Sandbox[Any](_MODULE)
        self._schemas = Sandbox[Any](_MODULE)
        self._replies = Sandbox[ParsedReply | bool](_MODULE)
        self._images = Sandbox[tuple[int, int]](_MODULE)
        self._sizes: OrderedDict[tuple[bytes, int], tuple[int, int]] = OrderedDict()

    def close(self) -> None:
        for sandbox in (self.templates, self._schemas, self._replies, self._images):
            sandbox.close()

    async def gbnf_of(self, schema_json: str, field: str) -> str:
        grammar: str = await self._of_schema(ConvertSchema(schema_json), field)
        if len(grammar) > MAX_GRAMMAR_CHARACTERS:
            raise BadRequest(field, "makes too large a grammar.", "Send a smaller schema.")
        return grammar

    async def constraint_of(self, schema_json: str, field: str) -> Constraint:
        constraint: Constraint = await self._of_schema(CompileSchema(schema_json), field)
        return constraint

    async def constraint_for_calls(self, spec: ParserSpec) -> Constraint:
        found: Constraint | Unworkable = await asyncio.wrap_future(
            self._schemas.submit(CompileCalls(spec))
        )
        if isinstance(found, Unworkable):
            raise BadRequest("tools", f"cannot be enforced: {found.problem}.")
        return found

    def parser(self, spec: ParserSpec) -> Parse:
        """For one reply. If the parser fails, the rest of that is passed on as words."""
        key, has_failed = hashlib.sha256(repr(spec).encode()).digest(), False

        async def ask(job: ParseReply) -> ParsedReply | bool | Unworkable:
            return await asyncio.wrap_future(self._replies.submit(job))

        async def parse(text: str, is_partial: bool) -> ParsedReply:
            nonlocal has_failed
            if has_failed:
                return ParsedReply()
            job = ParseReply(key, None, text, is_partial)
            found = await ask(job) or await ask(replace(job, spec=spec))
            if isinstance(found, ParsedReply):
                return found
            has_failed = True
            _log.warning("A reply could not be read for tool calls, and is sent as text.")
            return ParsedReply()

        return parse

    async def _of_schema(self, job: ConvertSchema | CompileSchema, field: str) -> Any:
        if len(job.schema_json) > MAX_GRAMMAR_CHARACTERS:
            raise BadRequest(field, f"may be at most {MAX_GRAMMAR_CHARACTERS:,} characters long.")
        found = await asyncio.wrap_future(self._schemas.submit(job))
        if isinstance(found, Unworkable):
            raise BadRequest(field, f"is not a usable JSON schema: {found.problem}.")
        return found

    async def measured(self, images: Sequence[Image], longest_side: int) -> tuple[Image, ...]:
        """Each is decoded here before the engine may."""
        if images and not longest_side:
            remedy = "Start Pannier with a vision model and its --mmproj."
            raise BadRequest("images", "cannot be seen by this model.", remedy)
        return tuple(
            [
                replace(image, size=await self._size(number, image.data, longest_side))
                for number, image in enumerate(images, 1)
            ]
        )

    async def _size(self, number: int, data: bytes, longest_side: int) -> tuple[int, int]:
        key = (hashlib.sha256(data).digest(), longest_side)
        if key in self._sizes:
            return self._sizes[key]
        size = await asyncio.wrap_future(self._images.submit(MeasureImage(data, longest_side)))
        if isinstance(size, Unworkable):
            problem = size.problem if size.refused else f"cannot be read: {size.problem}"
            raise BadRequest("images", f"number {number} {problem}.")
        self._sizes[key] = size
        if len(self._sizes) > _KEPT_SIZES:
            self._sizes.popitem(last=False)
        return size
