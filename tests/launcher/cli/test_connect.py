import base64
import json
import re
import shutil
import subprocess
import sys
import tomllib
from types import SimpleNamespace

import pytest
import trustme
import yaml

from launcher import network
from launcher.cli import connect
from launcher.connecting.clients import CLIENTS, client_named, front_ends
from launcher.connecting.endpoint import Endpoint, Model
from launcher.connecting.guide import make_guide
from launcher.connecting.instruct_templates import instruct_template
from launcher.connecting.quoting import Shell
from runtime.errors import PannierError
from tests.support.pannier import PATIENCE_S, Server, assert_explained, run
from tests.support.replies import engine_templates
from tests.support.system import IS_WINDOWS, wine_lacks

PASSWORD = "open-$esame"
# It is a valid name for a file on Windows too.
ODD_NAME = "it's $(a) `b` %PATH% & #1; \u2019\U0001f999"
ODD_TEXT = f'{ODD_NAME} "q" \\ ^ | %PATH:a=b% !'


@pytest.fixture
def ask(capsys):
    """In this process, which spares a start for each look."""

    def ask(*arguments):
        assert connect.run([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return ask


def refusal(*arguments):
    with pytest.raises(PannierError) as caught:
        connect.run([*map(str, arguments)])
    return "\n".join([caught.value.cause, *caught.value.details, caught.value.remedy])


def snippet(report, language):
    return [step["snippet"] for step in report["steps"] if step["language"] == language][-1]


def fields(report):
    return {name: x for step in reversed(report["steps"]) for name, x in step["fields"].items()}


def variables_after(shell, lines, typed=""):
    """As that shell sets them when the lines are pasted."""
    if not (program := shutil.which(shell) or (shell == "powershell" and shutil.which("pwsh"))):
        pytest.skip(f"there is no {shell}")
    if shell == "bash" and IS_WINDOWS:
        pytest.skip("that bash may be WSL's, which cannot start this Python")
    show = f'"{sys.executable}" -Sc "import os, json; print(json.dumps(dict(os.environ)))"'
    script = "\n".join([*lines, f"& {show}" if shell == "powershell" else show, ""])
    if shell == "powershell":
        encoded = base64.b64encode(script.encode("utf-16-le")).decode()
        command = [program, "-NoProfile", "-EncodedCommand", encoded]
    else:
        command, typed = (
            ([program, "/q"], script) if shell == "cmd" else ([program, "-c", script], typed)
        )
    output = subprocess.run(
        command, input=typed.encode(), capture_output=True, timeout=PATIENCE_S, check=True
    ).stdout
    return json.loads(re.search(rb'\{".*\}', output)[0])


@pytest.fixture(scope="module")
def router(model, companions, tmp_path_factory):
    """With all that makes a client's settings hard to get right."""
    folder = tmp_path_factory.mktemp("router")
    shutil.copy(model, folder / "first.gguf")
    shutil.copy(model, folder / f"{ODD_NAME}.gguf")
    (folder / "long.kcpps").write_text(json.dumps({"model": "first.gguf", "contextsize": 65536}))
    authority, pem = trustme.CA(), folder / "it's.pem"
    issued = authority.issue_cert("127.0.0.1")
    pem.write_bytes(issued.cert_chain_pems[0].bytes() + authority.cert_pem.bytes())
    issued.private_key_pem.write_to_path(folder / "key.pem")
    with Server(
        *(folder / "first.gguf", "--routermode", "--strictmodels", "--alias", "home"),
        *("--contextsize", 512, "--threads", 1, "--password", PASSWORD),
        *("--embeddingsmodel", companions["embedder"], "--ssl", pem, folder / "key.pem"),
        env={"PANNIER_HOME": str(folder / "home")},
    ) as server:
        server.home, server.pem = folder / "home", pem
        yield server


@pytest.fixture
def running(router, monkeypatch):
    monkeypatch.setenv("PANNIER_HOME", str(router.home))
    return router


def test_alone_it_lists_the_clients(stores, ask):
    listed = run("connect").stdout
    names = [each["client"] for each in ask()["clients"]]
    assert {"sillytavern", "open-webui", "claude-code", "codex", "continue", "cline"} < {*names}
    assert all(re.search(rf"^{name} ", listed, re.M) for name in names)
    assert_explained(run("connect", "codex"), 1, "No server is running", "connect codex FILE")


def test_no_client_is_shown_the_password(running, model, ask, capsys):
    for client in CLIENTS:
        for target in ((), (model, "--password", PASSWORD)):
            assert connect.run([client.name, *map(str, target)]) == 0
            shown = "".join(capsys.readouterr())
            assert "password" in shown and "esame" not in shown
    assert "esame" not in "".join(x.read_text() for x in running.home.glob("running/*.json"))


@pytest.mark.parametrize(
    "package",
    [
        "openai",
        pytest.param("anthropic", marks=wine_lacks("options for TCP's keep-alive")),
        "ollama",
    ],
)
def test_an_sdks_script_gets_a_reply(running, ask, monkeypatch, package):
    report = ask(package, "--shell", "bash", "--model", ODD_NAME)
    assert f"SSL_CERT_FILE='{running.pem.parent}" in snippet(report, "bash")
    monkeypatch.setenv("SSL_CERT_FILE", str(running.pem))
    monkeypatch.setenv("PANNIER_API_KEY", PASSWORD)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    exec(snippet(report, "python"), names := {"print": lambda _: None})
    assert names["reply"].model
    assert ("found" in names) == (package != "anthropic")
    assert f"Now serving {ODD_NAME}.gguf" in running.log


def test_claude_codes_commands_set_what_its_settings_file_holds(running, ask):
    report = ask("Claude Code", "--shell", "bash", "--model", ODD_NAME)
    lines = [report["steps"][0]["snippet"], *snippet(report, "bash").splitlines()]
    assert lines.pop() == "claude --bare"
    variables = variables_after("bash", lines, typed=f"{PASSWORD}\n")
    stored = json.loads(snippet(report, "json"))["env"]
    assert stored.items() <= variables.items()
    assert variables["ANTHROPIC_AUTH_TOKEN"] == PASSWORD
    assert stored["ANTHROPIC_BASE_URL"] == running.url
    assert stored["ANTHROPIC_MODEL"] == f"{ODD_NAME}.gguf"
    assert stored["NODE_EXTRA_CA_CERTS"] == str(running.pem)


@pytest.mark.parametrize(("context", "compacts"), [(16384, False), (24576, True)])
def test_claude_code_compacts_only_where_that_leaves_it_room(stores, model, ask, context, compacts):
    stored = json.loads(snippet(ask("claude-code", model, "--contextsize", context), "json"))
    assert ("DISABLE_AUTO_COMPACT" not in stored["env"]) == compacts


@wine_lacks("PowerShell, and a cmd that runs commands from a pipe")
@pytest.mark.parametrize("shell", Shell)
def test_any_text_stays_text_in_a_shell(shell):
    # A pipe to cmd has the console's code page, which a paste does not go through.
    texts = [
        x.encode("ascii", "ignore").decode() if shell == "cmd" else x for x in (ODD_NAME, ODD_TEXT)
    ]
    values = {"FIRST": texts[0], "SECOND": texts[1], "THIRD": "C:\\a & b\\"}
    variables = variables_after(
        shell, [*shell.set_variables(values), shell.copy_variable("COPY", "THIRD")]
    )
    assert {name: variables[name] for name in values} == values
    assert variables["COPY"] == values["THIRD"]


def test_any_name_stays_text_in_a_file(stores, model):
    endpoint = Endpoint("http://[::1]:5001", "::1", False, (Model(ODD_TEXT, "text", 65536),))
    profile = make_guide(client_named("codex"), endpoint, Shell.BASH).steps[0].snippet
    config = make_guide(client_named("continue"), endpoint, Shell.BASH).steps[0].snippet
    assert tomllib.loads(profile)["model"] == ODD_TEXT
    assert yaml.safe_load(config)["models"][0]["model"] == ODD_TEXT
    assert "cannot be pasted" in refusal("codex", model, "--alias", "a\x1bb", "--model", "a\x1bb")


def test_a_router_offers_each_model_with_its_own_context(running, ask):
    first = ask("codex", "--model", "first")
    assert (first["models"]["text"], first["contextsize"]) == ("first.gguf", 512)
    assert "too small for Codex" in first["warnings"][0]
    assert "long.kcpps" in ask("codex")["notices"][0]
    long = ask("codex", "--model", "long")
    profile = tomllib.loads(snippet(long, "toml"))
    assert (profile["model"], profile["model_context_window"]) == ("long.kcpps", 65536)
    assert profile["model_providers"]["pannier"]["base_url"] == f"{running.url}/v1"
    assert long["warnings"] == []
    assert fields(ask("sillytavern", "--model", "home"))["Enter a Model ID"] == "home"
    chat, embedder = yaml.safe_load(snippet(ask("continue"), "yaml"))["models"]
    assert (embedder["model"], embedder["roles"]) == ("koboldcpp/embedder", ["embed"])
    assert chat["apiKey"] == "${{ secrets.PANNIER_API_KEY }}"
    assert "Did you mean first.gguf?" in refusal("codex", "--model", "frist.gguf")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("A", "a.kcpps"), ("a.gguf", "a.gguf"), ("b", "new/b.gguf"), ("c-0.5B", "koboldcpp/c-0.5b")],
)
def test_a_model_is_found_by_a_short_name(typed, meant):
    names = ("first.gguf", "a.gguf", "a.kcpps", "new/b.gguf", "koboldcpp/c-0.5b")
    endpoint = Endpoint(
        "http://[::1]:5001", "::1", False, (*(Model(x, "text", 512) for x in names),)
    )
    assert endpoint.preferring(typed).models[0].name == meant


def test_continue_is_told_to_read_a_reranker_as_coheres(stores, model, companions, ask):
    report = ask("continue", model, "--rerankmodel", companions["reranker"])
    listed = yaml.safe_load(snippet(report, "yaml"))["models"]
    assert {x["roles"][0]: x["provider"] for x in listed} == {"chat": "openai", "rerank": "cohere"}


def test_the_front_ends_are_told_of_speech(stores, model, whisper, voice, ask):
    flags = (model, "--whispermodel", whisper, "--ttsmodel", voice)
    tavern, webui = (fields(ask(client, *flags)) for client in ("sillytavern", "open-webui"))
    assert tavern["Provider Endpoint"] == "http://127.0.0.1:5001/v1/audio/speech"
    assert tavern["Select Speech-to-text Provider"] == "KoboldCpp"
    assert "whisper-tiny" in webui["STT Model"] and "ljspeech" in webui["TTS Model"]
    assert "Provider Endpoint" not in fields(ask("sillytavern", model))


def test_sillytavern_is_told_the_models_format(stores, starter, ask):
    assert fields(ask("sillytavern", starter))["Instruct Template"] == "ChatML"
    with Server(starter, "--threads", 1, "--contextsize", 512):
        assert fields(ask("sillytavern"))["Context Template"] == "ChatML"


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("Qwen3.5-4B", "ChatML"),
        ("meta-llama-Llama-3.3-70B-Instruct", "Llama 3 Instruct"),
        ("google-gemma-2-2b-it", "Gemma 2"),
        ("google-gemma-4-31B-it", "Gemma 4"),
        ("Kimi-K2-Instruct", "Moonshot AI"),
        ("openai-gpt-oss-120b", "OpenAI Harmony"),
        ("CohereForAI-c4ai-command-r-plus-tool_use", "Command R"),
        ("deepseek-ai-DeepSeek-V3.1", "DeepSeek-V2.5"),
        ("GLM-4.6", "GLM-4"),
        ("microsoft-Phi-3.5-mini-instruct", "Phi"),
        ("mistralai-Mistral-Nemo-Instruct-2407", ""),
        ("ibm-granite-granite-4.0", ""),
    ],
)
def test_a_real_template_has_sillytaverns_name_or_none(template, name):
    assert instruct_template(engine_templates()[template]) == name


def test_one_of_several_servers_is_chosen_by_its_port(running, companions, ask):
    with Server("--embeddingsmodel", companions["embedder"], "--threads", 1) as second:
        port = second.url.rpartition(":")[2]
        assert all(x in refusal("cline") for x in ("2 servers", running.url, second.url))
        report = ask("open-webui", port)
        assert (report["url"], report["models"]["text"]) == (second.url, None)
        assert fields(report)["Embedding Model"] == "koboldcpp/embedder"
        assert "needs a text model" in refusal("cline", "--port", port)
        assert "No server of yours is on port 1" in refusal("cline", 1)


def test_a_config_is_described_and_no_file_is_changed(stores, model, ask, tmp_path):
    keys = {"model_param": str(model), "host": "::1", "port": 5009, "savedatafile": "stories"}
    (config := tmp_path / "home.kcpps").write_text(json.dumps(keys))
    before = {*tmp_path.rglob("*")}
    report = ask("sillytavern", config, "--contextsize", 4096)
    assert (report["running"], report["context_is_automatic"]) == (False, False)
    assert (
        fields(report).items()
        >= {"API URL": "http://[::1]:5009", "Context (tokens)": "4096"}.items()
    )
    assert {*tmp_path.rglob("*")} == before
    automatic = ask("cline", model)
    assert automatic["context_is_automatic"] and "at most" in automatic["warnings"][0]


@pytest.mark.parametrize("client", ["claude-code", "codex", "continue", "cline"])
def test_the_advised_context_is_the_least_without_a_warning(stores, model, ask, client):
    advised = ask(client, model)["advised_contextsize"]
    assert ask(client, model, "--contextsize", advised)["warnings"] == []
    [tight] = ask(client, model, "--contextsize", advised - 1)["warnings"]
    assert "little room" in tight and f"--contextsize to {advised}" in tight
    [cut] = ask(client, model, "--contextsize", advised, "--genlimit", 200)["warnings"]
    assert "--genlimit" in cut


@pytest.mark.parametrize(
    ("platform", "host", "flag", "address"),
    [
        ("linux", "127.0.0.1", "--network=host", "127.0.0.1"),
        ("linux", "0.0.0.0", "host.docker.internal:host-gateway", "host.docker.internal"),
        ("linux", "192.0.2.7", "-p 3000:8080", "192.0.2.7"),
        ("win32", "127.0.0.1", "-p 3000:8080", "host.docker.internal"),
    ],
)
def test_a_container_gets_an_address_that_it_can_reach(
    stores, model, ask, monkeypatch, platform, host, flag, address
):
    monkeypatch.setattr(front_ends, "sys", SimpleNamespace(platform=platform))
    report = ask("open-webui-docker", model, "--host", host, "--shell", "bash")
    assert flag in snippet(report, "bash")
    assert f"OPENAI_API_BASE_URL=http://{address}:5001/v1" in snippet(report, "bash")


def test_another_device_is_given_another_address(stores, model, ask, monkeypatch):
    monkeypatch.setattr(network, "network_addresses", lambda: ["192.0.2.7"])
    shared = ask("other", model, "--host", "0.0.0.0")
    assert fields(shared)["OpenAI"] == "http://127.0.0.1:5001/v1"
    assert shared["notices"][-1].endswith("--url http://192.0.2.7:5001")
    proxied = ask("other", model, "--url", "https://llm.example.org/llm/v1/")
    assert fields(proxied)["OpenAI"] == "https://llm.example.org/llm/v1"
    assert "answers only this machine" in proxied["notices"][-1]


def test_a_certificate_that_clients_would_refuse_is_pointed_out(stores, model, ask, tmp_path):
    issued, pem = trustme.CA().issue_cert("llm.example.org"), tmp_path / "both.pem"
    issued.private_key_and_cert_chain_pem.write_to_path(pem)
    target = ("sillytavern", model, "--ssl", pem, pem)
    name, authority = ask(*target)["warnings"]
    assert "is for llm.example.org" in name and "NODE_EXTRA_CA_CERTS" in authority
    assert ask(*target, "--url", "https://llm.example.org:5001")["warnings"] == [authority]
    assert ask(*target, "--url", "https://llm.example.org")["warnings"] == []


def test_bad_input_is_explained(stores, model):
    for arguments, words in [
        (["codx"], "Did you mean codex?"),
        (["5001"], "Name one of these first"),
        (["codex", model, "--shell", "fish"], "bash, powershell, cmd"),
        (["codex", model, "--url", "http://a/$(b)"], "not the URL of a server"),
        (["codex", model, "--url", "http://a:99999"], "not the URL of a server"),
        (["codex", model, "--port", 0], "not known until the server runs"),
        (["codex", "--nomodel", "--routermode"], "Start it first"),
        (["codex", "--contextsize", 512], "name no model"),
        (["codex", "gone.gguf"], "gone.gguf"),
    ]:
        assert words in refusal(*arguments)
