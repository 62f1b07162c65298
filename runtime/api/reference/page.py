"""The OpenAPI document as a page to read."""

import json
from importlib.resources import files

from jinja2 import Environment

from runtime.api.reference.field_notes import SAMPLER_NOTES
from runtime.chat.conversation import Json


def reference_page(document: Json) -> str:
    schemas = document["components"]["schemas"]

    def resolved(schema: Json) -> Json:
        return dict(schemas[schema["$ref"].rpartition("/")[2]]) if "$ref" in schema else schema

    def type_text(schema: Json) -> str:
        schema = resolved(schema)
        if "enum" in schema:
            return " | ".join(map(json.dumps, schema["enum"]))
        if "anyOf" in schema:
            return " or ".join(type_text(x) for x in schema["anyOf"] if x.get("type") != "null")
        if "items" in schema:
            return f"[{type_text(schema['items'])}]"
        if "properties" in schema:
            inner = (f"{name}: {type_text(each)}" for name, each in schema["properties"].items())
            return f"{{{', '.join(inner)}}}"
        return str(schema.get("type", "any"))

    operations = [
        {"path": path, "method": method.upper(), "dialect": operation["tags"][0], **operation}
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]
    source = (files("assets") / "api.html").read_text(encoding="utf-8")
    template = Environment(autoescape=True).from_string(source)
    return template.render(
        samplers=SAMPLER_NOTES,
        info=document["info"],
        operations=operations,
        resolved=resolved,
        type_text=type_text,
    )
