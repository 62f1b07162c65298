"""The declarations. Parser, file reader and writer, help and reference all come from them."""

from typing import Any

from launcher.settings.option import Group, Option
from launcher.settings.options import (
    absent,
    admin,
    companions,
    hardware,
    outside,
    reuse,
    run,
    server,
    speech,
    text,
    workers,
)

_DECLARED = [
    *(
        value
        for module in (
            text,
            reuse,
            companions,
            speech,
            hardware,
            server,
            workers,
            run,
            admin,
            outside,
        )
        for value in vars(module).values()
        if isinstance(value, Option)
    ),
    *absent.OPTIONS,
]
ALL_OPTIONS: tuple[Option[Any], ...] = tuple(
    option for group in Group for option in _DECLARED if option.group is group
)
BY_KEY = {option.key: option for option in ALL_OPTIONS}
# Those that name a model's file, which may be one to download.
MODEL_OPTIONS: tuple[Option[Any], ...] = (
    text.MODEL,
    text.LORA,
    companions.PROJECTOR,
    companions.EMBEDDER,
    companions.RERANKER,
    speech.WHISPER_MODEL,
    speech.VOICE,
    speech.VOICE_PROJECTOR,
    reuse.DRAFT_MODEL,
)
