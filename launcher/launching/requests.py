"""From settings to the resident models that they ask for."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from launcher.launching.model_files import (
    find_companions,
    find_gguf,
    find_lora,
    find_optional_model,
)
from launcher.launching.options import load_options
from launcher.models.encoders import check_encoder
from launcher.models.layout import ModelLayout
from launcher.models.reading import read_layout
from launcher.planning.options import LoadOptions
from launcher.planning.request import ResidentRequest
from launcher.settings.options import BY_KEY
from launcher.settings.options.server import NO_MODEL
from launcher.settings.options.text import MODEL
from launcher.settings.values import Settings
from runtime.roles import ROLES, TEXT, Role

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
    requests = []
    for role in _SMALL_ROLES:
        option, check = BY_KEY[role.option_key], partial(check_encoder, role=role)
        if notify:
            model = find_optional_model(settings, option, check, notify)
        elif typed := settings[option]:
            check(model := read_layout(find_gguf(settings, typed, option.key)))
        else:
            model = None
        if model:
            requests.append(encoder_request(settings, model, role))
    return tuple(requests)


def encoder_request(settings: Settings, model: ModelLayout, role: Role) -> ResidentRequest:
    """Of the text model's options it takes only the devices and threads."""
    given = load_options(settings)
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
