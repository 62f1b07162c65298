"""A model that is asked for, whatever the machine."""

from dataclasses import dataclass

from launcher.models.companions import ALONE, Companions
from launcher.models.layout import ModelLayout
from launcher.planning.options import LoadOptions


@dataclass(frozen=True)
class TextRequest:
    model: ModelLayout
    options: LoadOptions
    lora: ModelLayout | None = None
    companions: Companions = ALONE
