"""Editors' extensions. docs/reference/clients.md says how their requests were measured."""

from collections.abc import Iterator

from launcher.connecting.client import KEY_VARIABLE, NO_KEY, Client, FirstRequest, Setup, Step, form
from launcher.connecting.endpoint import Model
from launcher.connecting.quoting import string
from runtime.roles import EMBEDDING, RERANK, TEXT

_CONTINUE_ROLES = {TEXT: "chat, edit, apply", EMBEDDING: "embed", RERANK: "rerank"}
_CLINE_TRUST = "NODE_EXTRA_CA_CERTS"


def _continue(setup: Setup) -> Iterator[Step]:
    lines = ["name: Pannier", "version: 1.0.0", "schema: v1", "models:"]
    for role, roles in _CONTINUE_ROLES.items():
        if model := setup.endpoint.model(role):
            lines += _continue_model(setup, model, roles)
    yield Step(
        "Save this as .continue/config.yaml in your home folder. If that has models already, "
        "add just these to its list:",
        "\n".join(lines),
        "yaml",
    )
    if setup.endpoint.protected:
        text = "Add this line to .env beside it, with the server's password at its end:"
        yield Step(text, f"{KEY_VARIABLE}=", "dotenv")


def _continue_model(setup: Setup, model: Model, roles: str) -> Iterator[str]:
    key = f"${{{{ secrets.{KEY_VARIABLE} }}}}" if setup.endpoint.protected else NO_KEY
    yield f"  - name: {string(model.name)}"
    # Its openai provider looks for a reranker's scores under `data`, and we give `results`.
    yield f"    provider: {'cohere' if model.role == RERANK.name else 'openai'}"
    yield f"    model: {string(model.name)}"
    yield f"    apiBase: {string(setup.openai_url)}"
    yield f"    apiKey: {key}"
    yield f"    roles: [{roles}]"
    if model.role == TEXT.name:
        yield f"    capabilities: [tool_use{', image_input' if model.has_vision else ''}]"
        yield "    defaultCompletionOptions:"
        yield f"      contextLength: {model.context_tokens}"
        yield f"      maxTokens: {setup.reply_tokens}"
    if setup.authority:
        yield "    requestOptions:"
        yield f"      caBundlePath: {string(setup.authority)}"


def _cline(setup: Setup) -> Iterator[Step]:
    model = setup.text_model
    if setup.authority:
        yield setup.commands(
            "Close your editor, and start it from a terminal in which you have run this:",
            setup.shell.set_variables(setup.trust(_CLINE_TRUST)),
        )
    yield form(
        "In Cline's settings, enter these:",
        {
            "API Provider": "OpenAI Compatible",
            "Base URL": setup.openai_url,
            "API Key": setup.key_field,
            "Model ID": model.name,
        },
    )
    yield form(
        "Under Model Configuration, enter these:",
        {
            "Supports Images": "on" if model.has_vision else "off",
            "Context Window Size": model.context_tokens,
            "Max Output Tokens": setup.reply_tokens,
        },
    )


CONTINUE = Client(
    "continue",
    "Continue",
    _continue,
    "requestOptions.caBundlePath",
    FirstRequest(1500),
    needs_text_model=False,
)
CLINE = Client("cline", "Cline", _cline, _CLINE_TRUST, FirstRequest(6000))
