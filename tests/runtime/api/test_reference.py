import re
import subprocess
import sys

import pytest
import schemathesis

from tests.support import pannier


def test_the_document_is_valid_openapi_and_says_which_routes_need_the_password(server):
    document = server.http.get("/openapi.json").json()
    schemathesis.openapi.from_dict(document).validate()
    assert "security" in document["paths"]["/v1/embeddings"]["post"]
    assert "security" not in document["paths"]["/api/v1/model"]["get"]
    assert "max_tokens" in document["components"]["schemas"]["CompletionFields"]["properties"]
    query = document["paths"]["/tts_stream"]["get"]["parameters"]
    assert {"text", "speaker_wav", "speed"} <= {field["name"] for field in query}
    for path, media_types in {
        "/v1/audio/speech": {"audio/*", "text/event-stream"},
        "/v1/audio/transcriptions": {"text/plain", "text/vtt", "text/event-stream"},
    }.items():
        assert media_types <= document["paths"][path]["post"]["responses"]["200"]["content"].keys()


@pytest.mark.parametrize("path", ["/api", "/docs"])
def test_the_page_lists_every_route_and_loads_nothing(server, path):
    page = server.http.get(path).text
    for route in server.http.get("/openapi.json").json()["paths"]:
        assert f"<code>{route}</code>" in page
    assert not re.search(r"<script|<link|src=|https?:", page)


@pytest.mark.slow
def test_schemathesis_finds_no_request_that_breaks_the_server(
    model, companions, whisper, voice, tmp_path
):
    flags = ("--mmproj", companions["fixed"], "--embeddingsmodel", companions["embedder"])
    flags += (
        "--rerankmodel",
        companions["reranker"],
        "--whispermodel",
        whisper,
        "--ttsmodel",
        voice,
    )
    more = ("--genlimit", 4, "--enableguidance", "--savedatafile", tmp_path / "slots")
    with pannier.Server(model, "--contextsize", 512, "--threads", 1, *flags, *more) as running:
        checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
        result = subprocess.run(
            [
                *(sys.executable, "-m", "schemathesis.cli", "run", f"{running.url}/openapi.json"),
                *("--seed", "1", "--max-examples", "10", "--phases", "fuzzing"),
                *("--checks", checks, "--generation-database", "none", "--no-shrink"),
                *("--suppress-health-check", "all"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        assert running.http.get("/api/extra/perf").json()["total_gens"] > 10
        assert "Traceback" not in running.log
        assert "Restarting" not in running.log
