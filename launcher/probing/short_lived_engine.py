"""An engine that only answers questions."""

from collections.abc import Iterator
from contextlib import contextmanager

from launcher.diagnosis import failures
from launcher.models.layout import ModelLayout
from launcher.probing.survey import engine_environment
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
