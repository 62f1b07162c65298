"""The models that clients are told of."""

import asyncio
from collections import Counter
from dataclasses import dataclass, replace

from runtime.roles import Role
from runtime.serving.config import ModelConfig, ModelFacts
from runtime.serving.manager import ModelManager
from runtime.serving.resident import Resident


@dataclass(frozen=True)
class OfferedModel:
    name: str
    facts: ModelFacts
    # Both are None for a file that is not open.
    resident: Resident | None = None
    config: ModelConfig | None = None

    @property
    def role(self) -> Role | None:
        return self.resident.config.role if self.resident else self.facts.role

    @property
    def is_loaded(self) -> bool:
        return bool(self.resident and self.resident.is_loaded)


async def offered_models(models: ModelManager) -> list[OfferedModel]:
    """The current text model first, under the name that replies give it. A router's files last."""
    opened = await _of_open_configs(models)
    # A name leads to the first that has it.
    offered = {model.name: model for model in reversed(opened)}
    offered = {model.name: offered[model.name] for model in opened}
    by_source = {x.source: x for x in reversed(models.configs) if x.residents}
    for file in await asyncio.to_thread(models.source.listing) if models.options.router else ():
        config = by_source.get(file.source)
        resident = models.pool.resident(config.residents[-1]) if config else None
        offered.setdefault(file.name, OfferedModel(file.name, file.facts, resident, config))
    return [*offered.values()]


async def loaded_models(models: ModelManager) -> list[OfferedModel]:
    """One for each process. Two that replies give the same name go by their configs' names."""
    by_resident: dict[Resident | None, OfferedModel] = {}
    for model in await _of_open_configs(models):
        if model.is_loaded:
            by_resident.setdefault(model.resident, model)
    # An embedder may outlast the config that it came with.
    for resident in [each for each in models.pool.loaded if each not in by_resident]:
        facts = await asyncio.to_thread(resident.config.facts)
        by_resident[resident] = OfferedModel(resident.config.name, facts, resident)
    counts = Counter(model.name for model in by_resident.values())
    return [
        replace(x, name=x.config.name) if counts[x.name] > 1 and x.config and x.config.name else x
        for x in by_resident.values()
    ]


async def _of_open_configs(models: ModelManager) -> list[OfferedModel]:
    pairs = [(each, config) for config in models.configs for each in reversed(config.residents)]
    pairs.sort(key=lambda pair: pair[0] is not models.text_config)
    facts = await asyncio.to_thread(lambda: [each.facts() for each, _ in pairs])
    return [
        OfferedModel(each.name, known, models.pool.resident(each), config)
        for (each, config), known in zip(pairs, facts, strict=True)
    ]
