import sys
from pathlib import Path

import pytest

from build_spec import bundling


@pytest.mark.parametrize(
    ("platform", "engine", "installed_here", "other"),
    [
        ("win32", ["ggml-base.dll", "cublas64_12.dll"], "ggml-cpu.dll", "python311.dll"),
        ("darwin", ["libggml-base.dylib", "libllama.dylib"], "libggml.0.dylib", "libssl.3.dylib"),
    ],
)
def test_the_engine_is_packed_once(monkeypatch, platform, engine, installed_here, other):
    monkeypatch.setattr(sys, "platform", platform)
    names = [*engine, *(f"llama_cpp/lib/{name}" for name in engine), installed_here, other]
    found = [(name, name, "BINARY") for name in names]
    entries = bundling.application_binaries(found, [Path("built", name) for name in engine])
    files = [name for name, _, kind in entries if kind == "BINARY"]
    assert files == [other, *(f"llama_cpp/lib/{name}" for name in engine)]
    links = {name: target for name, target, kind in entries if kind == "SYMLINK"}
    assert links == ({x: f"llama_cpp/lib/{x}" for x in engine} if platform == "darwin" else {})
