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


async def _with_password(request: Request) -> Station:
    station = station_of(request)
    station.access.require_password(request.headers)
    return station


async def _guarded(request: Request) -> Service:
    return await (await _with_password(request)).steady_service()


async def _running(request: Request) -> Service:
    return await (await _with_password(request)).running_service()


async def routed_service(request: Request) -> Service:
    station = await _with_password(request)
    may_wait = station.admin.router or station.holds_requests
    body = parse_object(await request.body()) if may_wait else {}
    name, key = body.get("model"), str(body.get("genkey") or "")
    station.held_keys[key] = False
    try:
        return await station.running_service(
            name if station.admin.router and isinstance(name, str) else ""
        )
    finally:
        request.state.was_aborted = station.held_keys.pop(key, False)


PASSWORD_CHECKS = (_with_password, _guarded, _running, routed_service)
OpenService = Annotated[Service, Depends(open_service)]
# It waits for nothing.
GuardedStation = Annotated[Station, Depends(_with_password)]
GuardedService = Annotated[Service, Depends(_guarded)]
RunningService = Annotated[Service, Depends(_running)]
# In router mode, that of the model which the request names.
RoutedService = Annotated[Service, Depends(routed_service)]
