"""The OpenAPI document, from the routes and the classes that check their bodies."""

import re
from collections.abc import Iterable

from fastapi import APIRouter
from fastapi.routing import APIRoute
from pydantic.json_schema import models_json_schema

from runtime import __version__
from runtime.api.dependencies import PASSWORD_CHECKS
from runtime.api.description import Description
from runtime.api.http.errors import LLAMA_SERVER_PATHS, OLLAMA_PATHS
from runtime.api.reference.field_notes import FIELD_NOTES
from runtime.chat.conversation import Json

_INTRODUCTION = (
    "Bodies are JSON, whatever their Content-Type. Unknown fields are ignored, null is unset, and "
    "numbers may be strings. Routes match on the end of the path. In router mode, a body's model "
    "field picks the model."
)
_TYPES: dict[object, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}
_ERROR_FORMS = {
    "KoboldAI": {"detail": {"msg": str, "type": str}},
    "OpenAI": {"error": {"message": str, "type": str}},
    "Anthropic": {"type": str, "error": {"type": str, "message": str}},
    "Ollama": {"error": str},
    "llama-server": {"error": {"message": str, "type": str}},
}


def openapi_document(routers: Iterable[APIRouter]) -> Json:
    routes = [
        (route, route.openapi_extra["about"])
        for router in routers
        for route in router.routes
        if isinstance(route, APIRoute) and route.openapi_extra
    ]
    bodies = dict.fromkeys(described.body for _, described in routes if described.body)
    references, definitions = models_json_schema(
        [(body, "validation") for body in bodies], ref_template="#/components/schemas/{model}"
    )
    schemas = definitions["$defs"]
    for schema in schemas.values():
        _annotate(schema)
    schema_of = {x: schemas[references[x, "validation"]["$ref"].rpartition("/")[2]] for x in bodies}
    for body in bodies:
        _add_synonyms(schema_of[body]["properties"], getattr(body, "synonyms", {}))
    paths: dict[str, Json] = {}
    for route, described in routes:
        for method in route.methods or ():
            operation = _operation(route, method, described)
            if described.body and method == "GET":
                operation["parameters"] = _in_query(schema_of[described.body])
            elif described.body:
                content = _as_json(references[described.body, "validation"])
                operation["requestBody"] = {"required": True, "content": content}
            paths.setdefault(route.path, {})[method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "Pannier", "version": __version__, "description": _INTRODUCTION},
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "key": {"type": "apiKey", "in": "header", "name": "x-api-key"},
            },
        },
    }


def _operation(route: APIRoute, method: str, described: Description) -> Json:
    dialect = _dialect_of(route.path)
    is_admin = route.path.startswith(("/api/admin/", "/api/pull"))
    content: Json = {media_type: {} for media_type in described.media_types}
    if described.reply is not None:
        content |= _as_json(_schema_of(described.reply))
    operation: Json = {
        "operationId": method.lower() + re.sub(r"\W+", "_", route.path),
        "summary": described.summary,
        "tags": ["Admin" if is_admin else dialect],
        "responses": {
            "200": {"description": "The reply.", "content": content},
            "default": {
                "description": "The cause, and what to do.",
                "content": _as_json(
                    _schema_of(dict if route.path == "/health" else _ERROR_FORMS[dialect])
                ),
            },
        },
    }
    if is_admin or any(need.call in PASSWORD_CHECKS for need in route.dependant.dependencies):
        # The empty one is for a server that has no password.
        operation["security"] = [{"bearer": []}, {"key": []}, {}]
    return operation


def _in_query(schema: Json) -> list[Json]:
    return [
        {"name": name, "in": "query", "required": name in schema.get("required", ()), "schema": x}
        for name, x in schema["properties"].items()
    ]


def _dialect_of(path: str) -> str:
    if path.startswith("/v1/"):
        return "Anthropic" if path.startswith("/v1/messages") else "OpenAI"
    if path in LLAMA_SERVER_PATHS:
        return "llama-server"
    return "Ollama" if path in OLLAMA_PATHS else "KoboldAI"


def _as_json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}


def _schema_of(form: object) -> Json:
    match form:
        case dict(keys):
            properties = {key: _schema_of(inner) for key, inner in keys.items()}
            return {"type": "object", "properties": properties, "required": list(keys)}
        case [item]:
            return {"type": "array", "items": _schema_of(item)}
    return {"type": _TYPES[form]} if form in _TYPES else {"type": "object"} if form is dict else {}


def _annotate(schema: Json) -> None:
    # These are docstrings, which speak to those who read the source.
    schema.pop("description", None)
    for name, field in schema.get("properties", {}).items():
        field.pop("title", None)
        field["description"] = FIELD_NOTES[name]


def _add_synonyms(properties: Json, synonyms: dict[str, tuple[str, ...]]) -> None:
    for field, names in synonyms.items():
        for name in names:
            same = {key: value for key, value in properties[field].items() if key != "default"}
            properties.setdefault(name, same | {"description": f"The same as {field}."})
