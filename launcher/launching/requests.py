"""From settings to the resident models that they ask for."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from launcher.launching.model_files import (
    find_companions,
    find_gguf,
    find_lora,
    find_optional_model,
)
from launcher.launching.options import load_options, options_for_role
from launcher.models.companions import Companions
from launcher.models.layout import ModelLayout
from launcher.models.reading import read_layout
from launcher.models.small_models import read_small_model
from launcher.models.voices import PIPER, check_voice_projector
from launcher.planning.options import LoadOptions
from launcher.planning.request import ResidentRequest
from launcher.settings.options import BY_KEY
from launcher.settings.options.server import NO_MODEL
from launcher.settings.options.speech import VOICE_PROJECTOR
from launcher.settings.options.text import MODEL
from launcher.settings.values import Settings
from runtime.roles import ROLES, SPEECH, TEXT, Role

Notify = Callable[[list[str]], None]

_SMALL_ROLES = [role for role in ROLES if role is not TEXT]


def names_a_model(settings: Settings) -> bool:
    return bool(settings[MODEL]) or any(settings[BY_KEY[x.option_key]] for x in _SMALL_ROLES)


def can_serve(settings: Settings) -> bool:
    return names_a_model(settings) or settings[NO_MODEL]


def text_request(settings: Settings, model: ModelLayout, notify: Notify) -> ResidentRequest:
    """With the residents that go before it. `notify` hears of the files that are left out."""
    return replace(
        lone_text_request(settings, model, notify), before=small_requests(settings, notify)
    )


def lone_text_request(settings: Settings, model: ModelLayout, notify: Notify) -> ResidentRequest:
    lora = find_lora(settings, notify)
    companions = find_companions(settings, model, notify)
    return ResidentRequest(model, load_options(settings), lora, companions)


def small_requests(settings: Settings, notify: Notify | None) -> tuple[ResidentRequest, ...]:
    """Those of every role but text. Without `notify`, a file that cannot run is an error."""
    requests: list[ResidentRequest] = []
    for role in _SMALL_ROLES:
        option, read = BY_KEY[role.option_key], partial(small_request, settings, role)
        if notify:
            requests += filter(None, [find_optional_model(settings, option, read, notify)])
        elif typed := settings[option]:
            requests.append(read(find_gguf(settings, typed, option.key)))
    return tuple(requests)


def small_request(settings: Settings, role: Role, path: Path) -> ResidentRequest:
    model = read_small_model(path, role)
    request = encoder_request(settings, model, role)
    if role is not SPEECH or model.architecture == PIPER:
        return request
    typed = settings[VOICE_PROJECTOR]
    projector = read_layout(find_gguf(settings, typed, VOICE_PROJECTOR.key)) if typed else None
    check_voice_projector(model, projector)
    return replace(request, companions=Companions(projector))


def encoder_request(settings: Settings, model: ModelLayout, role: Role) -> ResidentRequest:
    """Of the text model's options it takes only the devices and threads."""
    given = options_for_role(settings, role, model)
    devices, placement = given.devices, given.placement
    if given.engine.workers is not None:
        # These count the workers too, which it cannot use.
        devices, placement = replace(devices, main_gpu=None), placement.automatic()
    # Even a card that is only listed costs a context's worth of VRAM.
    engine = replace(given.engine, workers=None) if given.encoder.on_gpu else given.engine.on_cpu()
    options = LoadOptions(
        engine,
        devices,
        placement,
        given.context,
        compute=given.compute,
        encoder=given.encoder,
    )
    return ResidentRequest(model, options, role=role)
