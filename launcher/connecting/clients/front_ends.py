"""Apps for chat and stories."""

import sys
from collections.abc import Iterator

from launcher.connecting.client import Client, Setup, Step, form
from runtime.api.http.listener import is_loopback
from runtime.roles import EMBEDDING, RERANK, ROLES, SPEECH, TRANSCRIPTION

_NODE_TRUST = "NODE_EXTRA_CA_CERTS"
_WEBUI_TRUST = "AIOHTTP_CLIENT_SSL_CERT_FILE"
_WEBUI_VOLUME_AND_IMAGE = (
    "-v open-webui:/app/backend/data --name open-webui ghcr.io/open-webui/open-webui:main"
)
_WEBUI_CONNECTIONS = "Admin Panel, Settings, Connections, OpenAI API, Add Connection"
_WEBUI_AUDIO = {TRANSCRIPTION: ("STT", "Speech-to-Text"), SPEECH: ("TTS", "Text-to-Speech")}
_DOCKER_HOST = "host.docker.internal"


def _sillytavern(setup: Setup) -> Iterator[Step]:
    endpoint, model = setup.endpoint, setup.text_model
    if setup.authority:
        yield setup.commands(
            "Start SillyTavern from a terminal in which you have run this:",
            setup.shell.set_variables(setup.trust(_NODE_TRUST)),
        )
    text = "Open API Connections, enter these, and press Connect:"
    # Its KoboldCpp type has no field for a model.
    yield form(text, (_chat_connection if endpoint.router else _koboldcpp_connection)(setup))
    yield form(
        "Open AI Response Configuration, and set this. Tick Unlocked if the slider ends too soon:",
        {"Context Size (tokens)" if endpoint.router else "Context (tokens)": model.context_tokens},
    )
    if not endpoint.router:
        yield _sillytavern_template(setup)
    yield from _sillytavern_speech(setup)


def _sillytavern_template(setup: Setup) -> Step:
    text = (
        "Open AI Response Formatting, which is the icon A. Switch on the power button beside "
        "Instruct Template, and choose"
    )
    if name := setup.text_model.instruct_template:
        return form(f"{text} these:", {"Context Template": name, "Instruct Template": name})
    return form(
        f"{text} the model's format there and under Context Template. If you do not know it, "
        "connect with these instead, and Pannier applies the model's own template:",
        _chat_connection(setup),
    )


def _chat_connection(setup: Setup) -> dict[str, str]:
    return {
        "API": "Chat Completion",
        "Chat Completion Source": "Custom (OpenAI-compatible)",
        "Custom Endpoint (Base URL)": setup.openai_url,
        "Custom API Key": setup.key_field,
        "Enter a Model ID": setup.text_model.name,
    }


def _koboldcpp_connection(setup: Setup) -> dict[str, str]:
    key = {"koboldcpp API key": setup.key_field} if setup.endpoint.protected else {}
    return {"API": "Text Completion", "API Type": "KoboldCpp", **key, "API URL": setup.endpoint.url}


def _sillytavern_speech(setup: Setup) -> Iterator[Step]:
    endpoint = setup.endpoint
    if endpoint.model(TRANSCRIPTION):
        if endpoint.router:
            yield form(
                "Dictation takes its address from another connection type. Enter these under API "
                "Connections too, and then return to Chat Completion:",
                _koboldcpp_connection(setup),
            )
        yield form(
            "To dictate, open Extensions, install Speech Recognition from Download Extensions & "
            "Assets, and set this in its panel:",
            {"Select Speech-to-text Provider": "KoboldCpp"},
        )
    if endpoint.model(SPEECH):
        yield form(
            "To hear the replies, open Extensions, TTS, and enter these:",
            {
                "Select TTS Provider": "OpenAI Compatible",
                "Enabled": "on",
                "Auto Generation": "on",
                "Provider Endpoint": f"{setup.openai_url}/audio/speech",
            },
        )
        if endpoint.protected:
            yield Step("Press API Key there, and Add Secret. Enter the password, Save, and OK.")
        yield form(
            "Press Reload, beside the provider, and set this. It stands for Pannier's voice:",
            {"[Default Voice]": "alloy"},
        )


def _open_webui(setup: Setup) -> Iterator[Step]:
    variables, keys = _webui_variables(setup, setup.openai_url)
    yield from setup.password_steps()
    yield setup.commands(
        "If Open WebUI has not run before, start it with these variables, and open "
        "http://localhost:8080:",
        [
            *setup.shell.set_variables(variables | setup.trust(_WEBUI_TRUST)),
            *map(setup.set_key, keys),
            "open-webui serve",
        ],
    )
    yield from _webui_forms(setup, setup.openai_url)


def _open_webui_in_docker(setup: Setup) -> Iterator[Step]:
    endpoint = setup.endpoint
    url, network, port = endpoint.url, "-p 3000:8080", 3000
    # Docker Desktop passes a container's calls on to the machine's loopback. Linux does not.
    shares_network = sys.platform == "linux" and is_loopback(endpoint.host)
    if is_loopback(endpoint.hostname) and shares_network:
        network, port = "--network=host", 8080
    elif is_loopback(endpoint.hostname):
        url = endpoint.url_at(_DOCKER_HOST)
        network += f" --add-host={_DOCKER_HOST}:host-gateway"
    variables, keys = _webui_variables(setup, f"{url}/v1")
    # By name alone, so that neither a password nor a model's name is on the command line.
    passed = " ".join(f"-e {name}" for name in (*variables, *keys))
    yield from setup.password_steps()
    yield setup.commands(
        f"If you have no container yet, run this, and open http://localhost:{port}. If Docker "
        "needs sudo, write sudo -E:",
        [
            *setup.shell.set_variables(variables),
            *map(setup.set_key, keys),
            f"docker run -d {network} {passed} {_WEBUI_VOLUME_AND_IMAGE}",
        ],
    )
    yield from _webui_forms(setup, f"{url}/v1")
    if network == "--network=host":
        yield Step(
            "A container that was made without --network=host cannot reach this server. For "
            "such a one, start Pannier with --host 0.0.0.0 and a password, and look here again."
        )
    if setup.authority or (endpoint.certificate and url != endpoint.url):
        yield Step(
            f"The certificate must be valid for {url}. If it is your own, mount its authority's "
            f"file in the container, and name that in {_WEBUI_TRUST}."
        )


def _webui_variables(setup: Setup, url: str) -> tuple[dict[str, str], list[str]]:
    """With the names of those that take the key."""
    variables, keys = {"OPENAI_API_BASE_URL": url}, ["OPENAI_API_KEY"]
    if embedder := setup.endpoint.model(EMBEDDING):
        variables |= {
            "RAG_EMBEDDING_ENGINE": "openai",
            "RAG_EMBEDDING_MODEL": embedder.name,
            "RAG_OPENAI_API_BASE_URL": url,
        }
        keys.append("RAG_OPENAI_API_KEY")
    if reranker := setup.endpoint.model(RERANK):
        variables |= {
            "ENABLE_RAG_HYBRID_SEARCH": "true",
            "RAG_RERANKING_ENGINE": "external",
            "RAG_RERANKING_MODEL": reranker.name,
            "RAG_EXTERNAL_RERANKER_URL": f"{url}/rerank",
        }
        keys.append("RAG_EXTERNAL_RERANKER_API_KEY")
    for role, (short_name, _) in _WEBUI_AUDIO.items():
        if model := setup.endpoint.model(role):
            variables |= {
                f"AUDIO_{short_name}_ENGINE": "openai",
                f"AUDIO_{short_name}_MODEL": model.name,
                f"AUDIO_{short_name}_OPENAI_API_BASE_URL": url,
            }
            keys.append(f"AUDIO_{short_name}_OPENAI_API_KEY")
    return variables, keys


def _webui_forms(setup: Setup, url: str) -> Iterator[Step]:
    key = {"API Key": setup.key_field}
    yield form(
        f"If it has run before, its stored settings win. Enter these under {_WEBUI_CONNECTIONS}:",
        {"URL": url, **key},
    )
    if embedder := setup.endpoint.model(EMBEDDING):
        yield form(
            "For retrieval, also enter these under Admin Panel, Settings, Documents:",
            {
                "Embedding Model Engine": "OpenAI",
                "API Base URL": url,
                **key,
                "Embedding Model": embedder.name,
            },
        )
    if reranker := setup.endpoint.model(RERANK):
        yield form(
            "For reranking, also enter these under Admin Panel, Settings, Documents:",
            {
                "Hybrid Search": "on",
                "Reranking Engine": "External",
                "API Base URL": f"{url}/rerank",
                **key,
                "Reranking Model": reranker.name,
            },
        )
    for role, (short_name, title) in _WEBUI_AUDIO.items():
        if model := setup.endpoint.model(role):
            yield form(
                f"For {title.lower()}, also enter these under Admin Panel, Settings, Audio:",
                {
                    f"{title} Engine": "OpenAI",
                    "API Base URL": url,
                    **key,
                    f"{short_name} Model": model.name,
                },
            )


def _other(setup: Setup) -> Iterator[Step]:
    url = setup.endpoint.url
    yield form(
        "Give the app the base URL of an API that it speaks:",
        {"OpenAI": setup.openai_url, "Anthropic": url, "Ollama": url, "KoboldAI": f"{url}/api"},
    )
    models = {x.title.capitalize(): m.name for x in ROLES[::-1] if (m := setup.endpoint.model(x))}
    yield form("If it asks for them, enter these:", {"API key": setup.key_field, **models})
    if setup.authority:
        yield form("Have it trust this file:", {"Certificate": setup.authority})


SILLYTAVERN = Client("sillytavern", "SillyTavern", _sillytavern, _NODE_TRUST)
OPEN_WEBUI = Client("open-webui", "Open WebUI", _open_webui, _WEBUI_TRUST, needs_text_model=False)
OPEN_WEBUI_DOCKER = Client(
    "open-webui-docker",
    "Open WebUI in Docker",
    _open_webui_in_docker,
    _WEBUI_TRUST,
    needs_text_model=False,
)
OTHER = Client("other", "Any other app", _other, "its settings", needs_text_model=False)
