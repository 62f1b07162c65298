"""Asks a real server for each route, and gives the shapes of its replies and stream events."""

import json

from tests.release.shapes import shape_of
from tests.support.pannier import Server, forcing
from tests.support.tiny_companions import write_embedder
from tests.support.tiny_models import write_model

_FORCED = {"grammar": forcing("ok"), "genkey": "key"}
_TEXT = {"prompt": "Hi", **_FORCED}
_CHAT = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 200}
_ARGUMENTS = {"type": "object", "properties": {"a": {"const": 1}}, "required": ["a"]}
_FUNCTION = {"name": "f", "parameters": _ARGUMENTS}
_OPENAI_TOOL = {"tools": [{"type": "function", "function": _FUNCTION}], "tool_choice": "required"}
_RESPONSES_TOOL = {"tools": [{"type": "function", **_FUNCTION}], "tool_choice": "required"}
_CLAUDE_TOOL = {
    "tools": [{"name": "f", "input_schema": _ARGUMENTS}],
    "tool_choice": {"type": "any"},
}
_GREEDY = {"temperature": 0, "logit_bias": {"37": -100, "14": -100, "15": -100}}
_STREAMABLE = {
    "/v1/completions": _TEXT | {"logprobs": 2},
    "/v1/chat/completions": _CHAT | _FORCED | {"logprobs": True, "top_logprobs": 2},
    "/v1/chat/completions tools": _CHAT | _OPENAI_TOOL | _GREEDY,
    "/v1/responses": {"input": "Hi"} | _FORCED,
    "/v1/responses tools": {"input": "Hi"} | _RESPONSES_TOOL | _GREEDY,
    "/v1/messages": _CHAT | _FORCED,
    "/v1/messages tools": _CHAT | _CLAUDE_TOOL | _GREEDY,
    "/api/chat": _CHAT | {"model": "model", "options": _FORCED},
    "/api/generate": {"prompt": "Hi", "model": "model", "options": _FORCED},
}
_STREAM = {"stream": True, "stream_options": {"include_usage": True}}
_PLAIN = """
    / /api /docs /openapi.json /web/main.js /health /ping /props /slots /metrics
    /.well-known/serviceinfo /sdapi/v1/sd-models /api/v1/model /api/latest/model
    /api/v1/info/version /api/v1/config/max_length /api/v1/config/max_context_length
    /api/v1/config/soft_prompt /api/v1/config/soft_prompts_list /api/extra/version
    /api/extra/true_max_context_length /api/extra/perf /api/extra/preloadstory
    /api/extra/generate/check /api/extra/last_logprobs /api/admin/list_options
    /api/version /api/tags /api/ps /v1/models /models /v1/models/model /behind/a/proxy/v1/models
"""
# By method, path and a word that tells two cases apart. Some rely on those before them.
REQUESTS = {
    "POST /api/v1/generate": _TEXT | {"logprobs": True},
    "POST /api/extra/generate/check": {"genkey": "key"},
    "POST /api/extra/last_logprobs": {"genkey": "key"},
    "POST /api/extra/abort": {"genkey": "key"},
    "POST /api/extra/generate/stream": _TEXT,
    "POST /request": {"text": "Hi", "max": 2},
    "POST /completions": _TEXT,
    "POST /chat/completions": _CHAT | _FORCED,
    **{f"POST {path}": body | {"stream": False} for path, body in _STREAMABLE.items()},
    **{f"POST {path} streamed": body | _STREAM for path, body in _STREAMABLE.items()},
    "POST /v1/messages/count_tokens": _CHAT,
    "POST /api/show": {"model": "model"},
    "POST /api/extra/tokencount": {"prompt": "Hi"},
    "POST /api/extra/tokenize": {"prompt": "Hi"},
    "POST /api/extra/detokenize": {"ids": [77, 110]},
    "POST /api/extra/json_to_grammar": _ARGUMENTS,
    "POST /api/extra/websearch": {"q": "Hi"},
    "POST /v1/embeddings": {"input": ["Hi"]},
    "POST /v1/embeddings base64": {"input": "Hi", "encoding_format": "base64"},
    "POST /api/extra/embeddings": {"input": "Hi"},
    "POST /api/embed": {"input": ["Hi"]},
    "POST /api/embeddings": {"prompt": "Hi"},
    "POST /api/extra/data/save": {"slot": 0, "title": "A", "format": "b", "data": "c"},
    "POST /api/extra/data/save conflict": {"slot": 0, "data": "d", "replaces": "e"},
    "POST /api/extra/data/list": {},
    "POST /api/extra/data/list details": {"details": True},
    "POST /api/extra/data/load": {"slot": 0},
    **{f"POST /api/admin/{x}_state": {"slot": 0} for x in ("save", "check", "load", "clear")},
    **{f"GET {path}": None for path in _PLAIN.split()},
    "HEAD /health": None,
    "OPTIONS /api/v1/generate": None,
    "GET /no/such/route": None,
    "POST /api/v1/generate refused": {"prompt": "Hi", "temperature": "hot"},
    "POST /v1/chat/completions refused": {"messages": 1},
    "POST /v1/messages refused": {"messages": 1},
    "POST /api/chat refused": {"messages": 1},
    "POST /api/admin/reload_config refused": {"filename": "absent.gguf"},
    "POST /api/admin/reload_config": {"filename": "unload_model", "wait": True},
    "GET /health unloaded": None,
    "POST /api/v1/generate unloaded": _TEXT,
}


def replies(folder):
    """Also the server's exit code, once it is asked to stop."""
    (folder / "story.json").write_text('{"prompt": "Once", "actions": [], "gamestarted": true}')
    flags = (
        *(write_model(folder / "model.gguf"), "--contextsize", 2048, "--threads", 1, "--admin"),
        *("--embeddingsmodel", write_embedder(folder / "embedder.gguf")),
        *("--savedatafile", folder / "slots", "--preloadstory", folder / "story.json"),
    )
    with Server(*flags) as server:
        document = server.http.get("/openapi.json").json()
        found = {name: _reply(server, name, document) for name in REQUESTS}
        return found, server.stop()


def _reply(server, name, document):
    method, path, *_ = name.split()
    response = server.http.request(method, path, json=REQUESTS[name])
    media_type = response.headers.get("content-type", "").partition(";")[0]
    shape = set()
    if media_type == "text/event-stream":
        shape = shape.union(*map(_event_shape, response.text.strip().split("\n\n")))
    elif media_type == "application/x-ndjson":
        shape = shape.union(*(shape_of(json.loads(line)) for line in response.iter_lines()))
    elif path == "/metrics":
        shape = {x.removeprefix("# TYPE ") for x in response.iter_lines() if "# TYPE " in x}
    elif media_type == "application/json" and response.content and path != "/openapi.json":
        shape = shape_of(response.json())
    fields = _fields(document, method, path) if name == f"{method} {path}" else []
    return {
        "status": response.status_code,
        "type": media_type,
        "shape": sorted(shape),
        "fields": fields,
    }


def _event_shape(event):
    parts = dict(line.partition(": ")[::2] for line in event.splitlines())
    if "data" not in parts:
        return set()
    if parts["data"] == "[DONE]":
        return {"[DONE] marker"}
    return shape_of(json.loads(parts["data"]), parts.get("event", "$"))


def _fields(document, method, path):
    """Those that the server documents for a request."""
    operation = document["paths"].get(path, {}).get(method.lower(), {})
    if "requestBody" not in operation:
        return []
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    if "$ref" in schema:
        schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    return sorted(schema.get("properties", ()))
