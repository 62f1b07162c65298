"""The fields that a config gives every request."""

from typing import cast

from runtime.api.http.bodies import validate
from runtime.api.openai.fields import OpenAIFields
from runtime.chat.adapter import Adapter
from runtime.chat.conversation import Json
from runtime.errors import BadRequest, UsageError
from runtime.serving.config import RequestOptions


def check_request_defaults(options: RequestOptions) -> None:
    """Otherwise every client would be blamed for them."""
    adapters = (Adapter.parse(cast(Json, x["adapter"])) for x in options.chat.adapters)
    for name, defaults in (
        ("gendefaults", options.request_defaults),
        *(("chatcompletionsadapter", adapter.request_defaults) for adapter in adapters),
    ):
        try:
            if defaults:
                validate(OpenAIFields, defaults)
        except BadRequest as error:
            raise UsageError(f"{name} holds a bad field. {error}", "Correct it.") from None
