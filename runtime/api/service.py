"""What the routes of every dialect share."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from fastapi import Request

from runtime.api.access import Access
from runtime.api.bodies import FieldsT, parse_object, validate
from runtime.api.field_types import MAX_GRAMMAR_CHARACTERS
from runtime.api.fields import GenerationFields
from runtime.api.generations import Caller, Generation, Generations
from runtime.api.image_checks import ImageChecks
from runtime.api.options import ServerOptions
from runtime.api.rate_limit import RateLimit
from runtime.chat.adapter import MAX_PLACEHOLDERS, Adapter
from runtime.chat.formatter import ChatFormatter
from runtime.chat.reader import THINKING_MARKS, open_thought
from runtime.errors import BadRequest
from runtime.host.engine_host import EngineHost
from runtime.host.sandbox import Sandbox
from runtime.protocol import (
    ConvertSchema,
    GenerationRequest,
    Image,
    ModelInfo,
    ThinkingBudget,
    Tokenize,
    Tokens,
    Unworkable,
)
from runtime.story_slots import StorySlots

_THINKING_SHARES = {"none": 0.0, "minimal": 0.1, "low": 0.25, "medium": 0.5}


class Service:
    def __init__(self, host: EngineHost, options: ServerOptions, access: Access) -> None:
        self.host = host
        self.options = options
        self.access = access
        self.chat = ChatFormatter(options.chat)
        self.generations = Generations(host, options.max_waiting_requests)
        self.slots = StorySlots(options.story_slots_path) if options.story_slots_path else None
        self._rate_limit = RateLimit(options.least_gap_s)
        self._schemas = Sandbox[str]("runtime.chat")
        self._image_checks = ImageChecks()

    def attach(self, host: EngineHost) -> None:
        """Of the same model, loaded again."""
        self.host = self.generations.host = host

    def close(self) -> None:
        self._image_checks.close()
        self.chat.close()
        self._schemas.close()

    @property
    def model(self) -> ModelInfo:
        """Routes get a Service only once the model is loaded."""
        assert self.host.model
        return self.host.model

    async def read_fields(self, request: Request, shape: type[FieldsT]) -> FieldsT:
        body = parse_object(await request.body())
        adapter, options = self.chat.configured_adapter(self.model), self.options
        defaults = (adapter.request_defaults if adapter else {}, options.request_defaults)
        return validate(shape, *defaults, shape.flattened(body), options.request_overrides)

    async def tokens_of(
        self, text: str, images: Sequence[Image] = (), with_bos: bool = True
    ) -> list[int]:
        """Negative ones stand for the images."""
        counted = tuple(replace(x, data=b"") for x in await self._images_in(text, images))
        return (await self.generations.ask(Tokenize(text, with_bos, counted), Tokens)).tokens

    async def _images_in(self, text: str, images: Sequence[Image]) -> tuple[Image, ...]:
        """Not those of turns that were dropped."""
        shown = [image for image in images if image.marker in text]
        return await self._image_checks.measured(shown, self.model.longest_image_side)

    async def grammar_of(self, schema_json: str, field: str) -> str:
        if len(schema_json) > MAX_GRAMMAR_CHARACTERS:
            raise BadRequest(field, f"may be at most {MAX_GRAMMAR_CHARACTERS:,} characters long.")
        match await asyncio.to_thread(self._schemas.run, ConvertSchema(schema_json)):
            case Unworkable(problem):
                raise BadRequest(field, f"is no usable JSON schema: {problem}.")
            case grammar if len(grammar) > MAX_GRAMMAR_CHARACTERS:
                raise BadRequest(field, "makes too large a grammar.", "Send a smaller schema.")
            case grammar:
                return grammar

    async def generate(
        self,
        fields: GenerationFields,
        request: GenerationRequest,
        caller: Caller,
        count: int = 1,
        dialect_reply_tokens: int | None = None,
    ) -> list[Generation]:
        """`request` is what the dialect has made of `fields`. A seed goes up by one for each."""
        self._rate_limit.admit(caller.address)
        request = self._limited(
            await self._completed(fields, request, caller), dialect_reply_tokens
        )
        seed, generations = request.sampling.seed, []
        for number in range(max(count, 1)):
            sampling = replace(request.sampling, seed=None if seed is None else seed + number)
            generations.append(
                await self.generations.start(replace(request, sampling=sampling), caller)
            )
        return generations

    async def _completed(
        self, fields: GenerationFields, request: GenerationRequest, caller: Caller
    ) -> GenerationRequest:
        if fields.replace_instruct_placeholders:
            request = await self._with_tags(request, fields.own_adapter())
        grammar = request.sampling.grammar
        if grammar.lstrip().startswith("{"):
            grammar = await self.grammar_of(grammar, "grammar")
        earlier = (
            self.generations.grammar_tokens(caller.address, grammar)
            if fields.grammar_retain_state
            else ()
        )
        # A token that is forced on a grammar would abort the engine.
        share = None if grammar else _THINKING_SHARES.get(fields.reasoning_effort)
        opened = open_thought(request.prompt)
        return replace(
            request,
            thinking=None if share is None else ThinkingBudget(share, THINKING_MARKS, opened),
            sampling=replace(request.sampling, grammar=grammar, grammar_tokens=earlier),
            negative_prompt=request.negative_prompt if self.options.guidance else "",
            images=await self._images_in(request.memory + request.prompt, request.images),
        )

    async def _with_tags(
        self, request: GenerationRequest, adapter: Adapter | None
    ) -> GenerationRequest:
        texts = (request.memory, request.prompt)
        if not any("{{[" in text for text in (*texts, request.negative_prompt, *request.stops)):
            return request
        if sum(text.count("{{[") for text in (*texts, request.negative_prompt)) > MAX_PLACEHOLDERS:
            raise BadRequest("prompt", f"may hold at most {MAX_PLACEHOLDERS:,} placeholders.")
        adapter = adapter or await asyncio.to_thread(self.chat.adapter, self.model)
        memory, prompt = adapter.expand(*texts)
        _, negative = adapter.expand("", request.negative_prompt)
        stops = adapter.expand_stops(request.stops)
        return replace(request, memory=memory, prompt=prompt, negative_prompt=negative, stops=stops)

    def _limited(
        self, request: GenerationRequest, dialect_reply_tokens: int | None
    ) -> GenerationRequest:
        reply_tokens = request.reply_tokens
        if not reply_tokens and (
            default := self.options.default_reply_tokens or dialect_reply_tokens
        ):
            reply_tokens = min(default, self.model.context_tokens // 2)
        limits = [limit for limit in (reply_tokens, self.options.max_reply_tokens) if limit]
        return replace(
            request,
            reply_tokens=min(limits, default=None),
            # "The rest of the context" is what the prompt leaves.
            prompt_first=request.prompt_first or not reply_tokens,
        )


def caller_of(request: Request, genkey: str | None) -> Caller:
    return Caller(
        request.client.host if request.client else "",
        genkey,
        getattr(request.state, "was_aborted", False),
    )
