"""From settings to the models that they ask for."""

from collections.abc import Callable

from launcher.launching.model_files import find_companions, find_lora
from launcher.launching.options import load_options
from launcher.models.layout import ModelLayout
from launcher.planning.request import TextRequest
from launcher.settings.values import Settings


def text_request(
    settings: Settings, model: ModelLayout, notify: Callable[[list[str]], None]
) -> TextRequest:
    """`notify` hears of the files that are left out."""
    lora = find_lora(settings, notify)
    companions = find_companions(settings, model, notify)
    return TextRequest(model, load_options(settings), lora, companions)
