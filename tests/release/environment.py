"""Sets each environment variable, and gives those that had their effect."""

import json
import sys

from tests.support.hub import TOKEN
from tests.support.pannier import run


def heeded_variables(folder, hub):
    def output(line, **variables):
        result = run(*line.split(), env=variables, cwd=folder)
        return result.stdout if result.returncode == 0 else ""

    secrets = {"KCPP_PASSWORD": "password", "KCPP_ADMINPASSWORD": "adminpassword"}
    sources = json.loads(output("config --json", **dict.fromkeys(secrets, "x")))["sources"]
    heeded = {name: sources[key] == "environment" for name, key in secrets.items()}

    places = {x: str(folder / x) for x in ("PANNIER_HOME", "HF_HUB_CACHE", "OLLAMA_MODELS")}
    searched = output("models --json", **places)
    heeded |= {name: name in searched for name in places}

    hub.add("a/gated", {"m-Q8_0.gguf": folder / "model.gguf"}, gated=True)
    with_token = {"HF_TOKEN": TOKEN, "HF_HOME": str(folder / "HF_HOME"), "HF_HUB_CACHE": None}
    heeded["HF_HUB_OFFLINE"] = not output("pull a/gated:Q8_0", HF_HUB_OFFLINE="1", **with_token)
    pulled = output("pull a/gated:Q8_0", **with_token)
    heeded |= {
        "HF_ENDPOINT": bool(pulled),
        "HF_TOKEN": bool(pulled),
        "HF_HOME": "HF_HOME" in pulled,
    }

    (folder / "wrapper.py").write_text("open('wrapped', 'w')")
    output("devices", PANNIER_ENGINE_WRAPPER=f'"{sys.executable}" wrapper.py')
    heeded["PANNIER_ENGINE_WRAPPER"] = (folder / "wrapped").exists()
    return heeded
