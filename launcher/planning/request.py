"""A model that is asked for, whatever the machine."""

from dataclasses import dataclass

from launcher.models.companions import ALONE, Companions
from launcher.models.layout import ModelLayout
from launcher.planning.options import LoadOptions
from runtime.roles import TEXT, Role


@dataclass(frozen=True)
class ResidentRequest:
    model: ModelLayout
    options: LoadOptions
    lora: ModelLayout | None = None
    companions: Companions = ALONE
    role: Role = TEXT
    # For people, where its file's name would tell them nothing.
    name: str = ""
    # The residents that share its memory, and are placed first.
    before: tuple["ResidentRequest", ...] = ()

    @property
    def title(self) -> str:
        return self.name or self.model.path.name
