"""An engine that only answers questions."""

from collections.abc import Iterator
from contextlib import contextmanager

from launcher.loading import failures
from launcher.loading.survey import engine_environment
from launcher.models.layout import ModelLayout
from launcher.settings.values import Settings
from runtime.host.link import EngineDied, EngineLink


@contextmanager
def short_lived_engine(settings: Settings, model: ModelLayout | None) -> Iterator[EngineLink]:
    """Its death is explained as that of any other engine."""
    try:
        with EngineLink(environment=engine_environment(settings)) as engine:
            yield engine
    except EngineDied as death:
        raise failures.explain(death, True, settings, model) from None
