"""The models that clients are told of."""

import asyncio
from dataclasses import dataclass

from runtime.serving.config import ModelFacts
from runtime.serving.manager import ModelManager
from runtime.serving.resident import Resident


@dataclass(frozen=True)
class OfferedModel:
    name: str
    facts: ModelFacts
    # None for a file that is not open.
    resident: Resident | None = None

    @property
    def is_loaded(self) -> bool:
        return bool(self.resident and self.resident.is_loaded)


async def offered_models(models: ModelManager) -> list[OfferedModel]:
    """The current text model first, under the name that replies give it. A router's files last."""
    configs = models.configs
    residents = [models.pool.resident(x) for each in configs for x in reversed(each.residents)]
    by_source = {
        each.source: models.pool.resident(each.residents[-1])
        for each in reversed(configs)
        if each.residents
    }
    offered: dict[str, OfferedModel] = {}
    for model in await _described(residents):
        offered.setdefault(model.name, model)
    for file in await asyncio.to_thread(models.source.listing) if models.options.router else ():
        offered.setdefault(
            file.name, OfferedModel(file.name, file.facts, by_source.get(file.source))
        )
    return [*offered.values()]


async def loaded_models(models: ModelManager) -> list[OfferedModel]:
    """The current text model first."""
    current = models.text_model
    return await _described(sorted(models.pool.loaded, key=lambda each: each is not current))


async def _described(residents: list[Resident]) -> list[OfferedModel]:
    return await asyncio.to_thread(
        lambda: [OfferedModel(x.config.name, x.config.facts(), x) for x in residents]
    )
