"""OpenAI's request bodies. KoboldCpp's own fields are valid in them too."""

from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, field_validator

from runtime.api.fields import Fields, GenerationFields
from runtime.errors import BadRequest


class StreamOptions(Fields):
    include_usage: bool = False


class OpenAIFields(GenerationFields):
    synonyms: ClassVar[dict[str, tuple[str, ...]]] = {
        "max_length": ("max_length", "max_tokens", "max_completion_tokens"),
        "stop_sequence": ("stop", "stop_sequence"),
        "sampler_seed": ("seed", "sampler_seed"),
        **GenerationFields.synonyms,
    }

    stream: bool = False
    stream_options: StreamOptions = Field(default_factory=StreamOptions)

    def _seed(self) -> int | None:
        # Here 0 is a seed like any other.
        return self.sampler_seed if self.sampler_seed >= 0 else None


def _only_item(value: object) -> object:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


class CompletionFields(OpenAIFields):
    prompt: Annotated[str, BeforeValidator(_only_item)]


def _joined_parts(content: object) -> object:
    if not isinstance(content, list):
        return content
    for part in content:
        if not (isinstance(part, dict) and isinstance(part.get("text"), str)):
            raise ValueError('may hold only parts of the form {"type": "text", "text": "..."}')
    return "\n".join(part["text"] for part in content)


class ChatMessage(Fields):
    role: str
    content: Annotated[str, BeforeValidator(_joined_parts)] = ""
    name: str = ""

    @field_validator("role")
    @classmethod
    def _as_templates_know_it(cls, role: str) -> str:
        if role not in ("system", "developer", "user", "assistant", "tool"):
            raise ValueError("must be system, developer, user, assistant or tool")
        return "system" if role == "developer" else role

    def for_template(self) -> dict[str, str]:
        name = {"name": self.name} if self.name else {}
        return {"role": self.role, "content": self.content, **name}


class ChatFields(OpenAIFields):
    messages: Annotated[list[ChatMessage], Field(min_length=1)]
    chat_template_kwargs: dict[str, Any] = Field(default_factory=dict)
    continue_assistant_turn: bool = True
    tools: list[Any] = Field(default_factory=list)
    tool_choice: Any = "auto"
    response_format: dict[str, Any] = Field(default_factory=dict)
    json_schema: dict[str, Any] | None = None

    def reply_schema(self) -> object:
        match self.response_format:
            case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
                return schema
            case {"type": "json_object" | "json_schema", "schema": dict(schema)}:
                return schema
            case {"type": "json_object"}:
                return {"type": "object"}
            case {"type": kind} if kind != "text":
                problem = "must be of type text or json_object, or json_schema with its schema."
                raise BadRequest("response_format", problem)
        return self.json_schema

    def _alternatives(self, unless_counted: int = 0) -> int | None:
        return super()._alternatives(unless_counted)
