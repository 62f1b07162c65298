"""The admin routes. They refuse with status 200, since that is what clients read."""

import asyncio
from typing import Annotated, ClassVar, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from runtime.api.bodies import json_response, parse_object, validate
from runtime.api.description import about
from runtime.api.fields import Fields
from runtime.api.needs import station_of
from runtime.api.options import INITIAL_MODEL
from runtime.api.station import State, Station
from runtime.chat.conversation import Json
from runtime.errors import PannierError, UsageError
from runtime.protocol import SNAPSHOTS, CacheSize, Snapshot, Snapshots

UNLOAD_MODEL = "unload_model"
_OUTCOME = {"success": bool}

router = APIRouter()


class ReloadFields(Fields):
    synonyms: ClassVar[dict[str, tuple[str, ...]]] = {
        "baseconfig": ("baseconfig", "overrideconfig")
    }

    filename: str
    baseconfig: str = ""
    wait: bool = False


class SnapshotFields(Fields):
    slot: Annotated[int, Field(ge=0, lt=SNAPSHOTS)] = 0


@router.get("/api/admin/list_options", **about("List what can be swapped in", None, [str]))
async def list_options(request: Request) -> Response:
    try:
        names = await asyncio.to_thread(_as_admin(request).shelf.names)
    except PannierError:
        return json_response([])
    return json_response([*names, INITIAL_MODEL, UNLOAD_MODEL])


@router.post("/api/admin/reload_config", **about("Swap the model", ReloadFields, _OUTCOME))
async def reload_config(request: Request) -> Response:
    try:
        station = _as_admin(request)
        fields = validate(ReloadFields, parse_object(await request.body()))
        if fields.filename == UNLOAD_MODEL:
            await station.replace(None, fields.wait)
        else:
            lineup = await asyncio.to_thread(station.shelf.open, fields.filename, fields.baseconfig)
            await station.replace(lineup, fields.wait)
    except PannierError as error:
        return _refused(error)
    return json_response({"success": True})


@router.post("/api/admin/save_state", **about("Copy the cache to RAM", SnapshotFields, _OUTCOME))
async def save_state(request: Request) -> Response:
    return await _snapshot(request, "save")


@router.post("/api/admin/load_state", **about("Bring a copy back", SnapshotFields, _OUTCOME))
async def load_state(request: Request) -> Response:
    return await _snapshot(request, "load")


@router.post("/api/admin/check_state", **about("Show the copies' sizes", None, _OUTCOME))
async def check_state(request: Request) -> Response:
    return await _snapshot(request, "check")


@router.post("/api/admin/clear_state", **about("Drop all copies", None, _OUTCOME))
async def clear_state(request: Request) -> Response:
    return await _snapshot(request, "clear")


async def _snapshot(
    request: Request, action: Literal["save", "load", "check", "clear"]
) -> Response:
    try:
        station = _as_admin(request)
        slot = validate(SnapshotFields, parse_object((await request.body()).strip() or b"{}")).slot
        answer = await _answer_to(Snapshot(action, slot), station)
    except PannierError as error:
        return _refused(error)
    outcome: Json = {
        "success": True,
        "new_tokens": answer.latest.tokens,
        "new_state_size": answer.latest.size_bytes,
        "old_states": [{"tokens": x.tokens, "size": x.size_bytes} for x in answer.kept],
    }
    return json_response(outcome)


async def _answer_to(order: Snapshot, station: Station) -> Snapshots:
    await station.steady_service()
    if station.state is not State.ASLEEP:
        return await (await station.running_service()).generations.ask(order, Snapshots)
    # Copies end with the engine, so waking it would find none.
    if order.action in ("save", "load"):
        raise UsageError("The model is asleep, and its cache is empty.", "Ask for a reply.")
    return Snapshots(0, CacheSize(), (CacheSize(),) * SNAPSHOTS)


def _as_admin(request: Request) -> Station:
    station = station_of(request)
    station.access.require_admin(request.headers, request.client.host if request.client else "")
    return station


def _refused(error: PannierError) -> Response:
    return json_response({"success": False, "error": str(error)})
