"""The generation fields that every text route takes, under KoboldCpp's names."""

from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from runtime.protocol import DEFAULT_SAMPLER_ORDER, GenerationRequest, SamplerStep, Sampling

MAX_STOPS = 256
MAX_STOP_CHARACTERS = 1024
MAX_GRAMMAR_CHARACTERS = 256 * 1024
_MAX_BIAS = 100.0
_INT32_MAX = 2**31 - 1


def _at_most(limit: int) -> AfterValidator:
    # Field(max_length=...) would turn down a string that holds a lone surrogate.
    def check(text: str) -> str:
        if len(text) > limit:
            raise ValueError(f"may be at most {limit:,} characters long")
        return text

    return AfterValidator(check)


def _no_media(items: list[object]) -> list[object]:
    if items:
        raise ValueError("must be empty, because this server reads only text")
    return items


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _comma_separated(value: object) -> object:
    if isinstance(value, str):
        return [item for item in value.split(",") if item.strip()]
    return value


def _as_mapping(value: object) -> object:
    """Clients that also speak to llama-server send [token, bias] pairs."""
    if isinstance(value, list) and all(isinstance(x, list) and len(x) == 2 for x in value):
        return {str(token): -_MAX_BIAS if bias is False else bias for token, bias in value}
    return value


# Clients send huge numbers to mean "no limit".
Count = Annotated[int, AfterValidator(lambda count: min(count, _INT32_MAX))]
Probability = Annotated[float, Field(ge=0, le=1)]
Penalty = Annotated[float, Field(ge=-100, le=100)]
RepeatPenalty = Annotated[float, Field(ge=0, le=100)]
Stops = Annotated[
    list[Annotated[str, _at_most(MAX_STOP_CHARACTERS)]],
    Field(max_length=MAX_STOPS),
    BeforeValidator(_as_list),
]


class Fields(BaseModel):
    """Unknown fields are ignored, and null means unset."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)
    # All the names of a field. The first that a request holds wins.
    synonyms: ClassVar[dict[str, tuple[str, ...]]] = {}

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value is not None}
        return data


class GenerationFields(Fields):
    synonyms: ClassVar[dict[str, tuple[str, ...]]] = {
        "ban_eos_token": ("ban_eos_token", "use_default_badwordsids"),
    }

    memory: str = ""
    max_context_length: Count = 0
    max_length: Count = 0
    temperature: Annotated[float, Field(le=1e6)] = 0.75
    top_k: Count = 100
    top_p: Probability = 0.92
    min_p: Probability = 0.0
    typical: Probability = 1.0
    rep_pen: RepeatPenalty = 1.0
    repeat_penalty: RepeatPenalty = 1.0
    repetition_penalty: RepeatPenalty = 1.0
    rep_pen_range: Count = 320
    presence_penalty: Penalty = 0.0
    frequency_penalty: Penalty = 0.0
    sampler_order: list[SamplerStep] = Field(default_factory=list)
    sampler_seed: int = -1
    logit_bias: Annotated[dict[int, float], BeforeValidator(_as_mapping)] = Field(
        default_factory=dict
    )
    custom_token_bans: Annotated[list[int], BeforeValidator(_comma_separated)] = Field(
        default_factory=list
    )
    stop_sequence: Stops = Field(default_factory=list)
    trim_stop: bool = True
    ban_eos_token: bool = False
    bypass_eos: bool = False
    render_special: bool = False
    grammar: Annotated[str, _at_most(MAX_GRAMMAR_CHARACTERS)] = ""
    images: Annotated[list[object], AfterValidator(_no_media)] = Field(default_factory=list)
    audio: Annotated[list[object], AfterValidator(_no_media)] = Field(default_factory=list)
    genkey: Annotated[str, Field(coerce_numbers_to_str=True)] = ""

    def _seed(self) -> int | None:
        return self.sampler_seed if self.sampler_seed > 0 else None

    def to_request(self, prompt: str, streamed: bool) -> GenerationRequest:
        return GenerationRequest(
            prompt=prompt,
            memory=self.memory,
            reply_tokens=self.max_length if self.max_length > 0 else None,
            # Less would leave no room for both a prompt and a reply.
            context_tokens=max(self.max_context_length, 8) if self.max_context_length > 0 else None,
            sampling=self._sampling(),
            stops=tuple(self.stop_sequence),
            trim_stop=self.trim_stop,
            stop_at_end_token=not self.bypass_eos,
            render_special=self.render_special,
            streamed=streamed,
        )

    def _sampling(self) -> Sampling:
        bias = {
            token: max(-_MAX_BIAS, min(value, _MAX_BIAS))
            for token, value in self.logit_bias.items()
        }
        usable_order = 0 < len(self.sampler_order) <= len(SamplerStep)
        return Sampling(
            temperature=self.temperature,
            top_k=max(self.top_k, 0),
            top_p=self.top_p,
            min_p=self.min_p,
            # Some clients send 0 for "off".
            typical_p=self.typical or 1.0,
            repeat_penalty=max(self.rep_pen, self.repeat_penalty, self.repetition_penalty) or 1.0,
            presence_penalty=self.presence_penalty,
            frequency_penalty=self.frequency_penalty,
            penalty_window_tokens=max(self.rep_pen_range, 1),
            order=tuple(self.sampler_order) if usable_order else DEFAULT_SAMPLER_ORDER,
            seed=self._seed(),
            logit_bias=bias | dict.fromkeys(self.custom_token_bans, -_MAX_BIAS),
            ban_end_tokens=self.ban_eos_token and not self.bypass_eos,
            grammar=self.grammar if self.grammar.strip() else "",
        )
