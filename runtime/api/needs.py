"""What a route needs before it runs: the password, a model to tell of, or one that is awake."""

from typing import Annotated

from fastapi import Depends, Request

from runtime.api.bodies import parse_object
from runtime.api.service import Service
from runtime.api.station import Station
from runtime.errors import EngineError, PannierError


def station_of(request: Request) -> Station:
    station: Station = request.app.state.station
    return station


async def open_service(request: Request) -> Service:
    station = station_of(request)
    try:
        return await station.steady_service()
    except PannierError:
        if station.access.has_password(request.headers):
            raise
        # The explanation names the user's files.
        raise EngineError("The model could not be loaded.", "See the server's log.") from None


def _with_password(request: Request) -> Station:
    station = station_of(request)
    station.access.require_password(request.headers)
    return station


async def _guarded(request: Request) -> Service:
    return await _with_password(request).steady_service()


async def _running(request: Request) -> Service:
    return await _with_password(request).running_service()


async def _routed(request: Request) -> Service:
    station, name = _with_password(request), None
    if station.admin.router:
        name = parse_object(await request.body()).get("model")
    return await station.running_service(name if isinstance(name, str) else "")


PASSWORD_CHECKS = (_guarded, _running, _routed)
OpenService = Annotated[Service, Depends(open_service)]
GuardedService = Annotated[Service, Depends(_guarded)]
RunningService = Annotated[Service, Depends(_running)]
# In router mode, that of the model which the request names.
RoutedService = Annotated[Service, Depends(_routed)]
