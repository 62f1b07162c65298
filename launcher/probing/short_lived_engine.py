"""An engine that only answers questions."""

from collections.abc import Iterator
from contextlib import contextmanager

from launcher.diagnosis import failures
from launcher.planning.options import EngineOptions
from launcher.planning.request import ResidentRequest
from launcher.probing.survey import engine_environment
from runtime.host.link import EngineDied, EngineLink


@contextmanager
def short_lived_engine(
    options: EngineOptions, request: ResidentRequest | None = None
) -> Iterator[EngineLink]:
    """Its death is explained as that of any other engine."""
    try:
        with EngineLink(environment=engine_environment(options)) as engine:
            yield engine
    except EngineDied as death:
        raise failures.explain(death, True, options, request) from None
