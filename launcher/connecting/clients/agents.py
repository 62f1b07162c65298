"""Terminal coding agents. docs/reference/clients.md says how their requests were measured."""

import json
from collections.abc import Iterator

from launcher.connecting.client import KEY_VARIABLE, NO_KEY, Client, FirstRequest, Setup, Step
from launcher.connecting.quoting import string

_CLAUDE_REQUEST = FirstRequest(14_000, reserve_tokens=13_000)
# With less room than this, it would compact the conversation at nearly every turn.
_CLAUDE_LEAST_ROOM_TOKENS = 8192
_CLAUDE_TRUST = "NODE_EXTRA_CA_CERTS"
_CLAUDE_KEY = "ANTHROPIC_AUTH_TOKEN"
# Background work and subagents ask for these by family. A router would not know those names.
_CLAUDE_FAMILIES = ("HAIKU", "SONNET", "OPUS", "FABLE")
_CODEX_TRUST = "CODEX_CA_CERTIFICATE"


def _claude_code(setup: Setup) -> Iterator[Step]:
    model = setup.text_model
    variables = {
        "ANTHROPIC_BASE_URL": setup.endpoint.url,
        "ANTHROPIC_MODEL": model.name,
        **{f"ANTHROPIC_DEFAULT_{family}_MODEL": model.name for family in _CLAUDE_FAMILIES},
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(model.context_tokens),
        # Or it would keep 20,000 tokens of the context free for a reply.
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(setup.reply_tokens),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        **setup.trust(_CLAUDE_TRUST),
    }
    text, command = "Start Claude Code with these variables:", "claude"
    if model.context_tokens < _CLAUDE_REQUEST.advised_context_tokens:
        text = (
            "Start Claude Code with these variables. To save context, --bare leaves out most "
            "of its prompt, and all tools but Bash, Edit and Read:"
        )
        command = "claude --bare"
    room_tokens = model.context_tokens - setup.reply_tokens - _CLAUDE_REQUEST.reserve_tokens
    if room_tokens < _CLAUDE_LEAST_ROOM_TOKENS:
        variables["DISABLE_AUTO_COMPACT"] = "1"
    yield from setup.password_steps()
    yield setup.commands(
        text, [*setup.shell.set_variables(variables), setup.set_key(_CLAUDE_KEY), command]
    )
    keeping = "To keep them for a project, you can put this in its .claude/settings.local.json"
    if setup.endpoint.protected:
        keeping += f". The password still comes from {_CLAUDE_KEY}"
    else:
        variables[_CLAUDE_KEY] = NO_KEY
    yield Step(f"{keeping}:", json.dumps({"env": variables}, indent=2, ensure_ascii=False), "json")


def _codex(setup: Setup) -> Iterator[Step]:
    model = setup.text_model
    profile = [
        f"model = {string(model.name)}",
        'model_provider = "pannier"',
        f"model_context_window = {model.context_tokens}",
        # That tool runs on OpenAI's servers.
        'web_search = "disabled"',
        "",
        "[model_providers.pannier]",
        'name = "Pannier"',
        f"base_url = {string(setup.openai_url)}",
        'wire_api = "responses"',
        *([f"env_key = {string(KEY_VARIABLE)}"] if setup.endpoint.protected else []),
    ]
    yield Step(
        "Save this as pannier.config.toml in .codex of your home folder, or in CODEX_HOME if "
        "you have set that:",
        "\n".join(profile),
        "toml",
    )
    yield from setup.password_steps()
    yield setup.commands(
        "Start Codex with that profile:",
        [*setup.shell.set_variables(setup.trust(_CODEX_TRUST)), "codex --profile pannier"],
    )


CLAUDE_CODE = Client(
    "claude-code", "Claude Code", _claude_code, _CLAUDE_TRUST, _CLAUDE_REQUEST, aliases=("claude",)
)
CODEX = Client("codex", "Codex", _codex, _CODEX_TRUST, FirstRequest(10_000))
