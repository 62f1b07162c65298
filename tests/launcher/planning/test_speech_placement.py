"""What is planned for a Whisper model and a voice, against what they take."""

import struct
import subprocess
import sys

import pytest

from build_spec import whisper_source
from launcher.launching.loader import ModelLoader
from launcher.launching.requests import small_requests
from launcher.models.layout import ModelLayout
from launcher.models.whisper import HEADER
from launcher.planning.speech_placement import whisper_memory
from launcher.units import MIB
from runtime.host.engine_host import EngineHost
from runtime.protocol import CPU
from tests.support.hosting import Launch
from tests.support.planning import gpu, plan_of
from tests.support.settings import settings_of

pytestmark = pytest.mark.slow
_ALLOCATE = """
import pathlib, sys
from runtime.native.whisper import Whisper
from runtime.protocol import LoadSpec
for name in sys.argv[1:]:
    use = Whisper(LoadSpec(pathlib.Path(name), 0, 1, 1), lambda _: None).allocations()["CPU"]
    print(use.cache_bytes, use.compute_bytes)
"""


def test_the_formula_holds_for_every_size(tmp_path):
    """These files have no weights, and whisper.cpp allocates for them without writing."""
    planned = []
    for size in ("tiny", "base.en", "small", "medium", "large"):
        data = whisper_source.read_file(f"models/for-tests-ggml-{size}.bin")
        (tmp_path / size).write_bytes(data)
        numbers = zip(HEADER, struct.unpack_from("<11i", data, 4), strict=True)
        metadata = {"general.architecture": "whisper", **{f"whisper.{x}": y for x, y in numbers}}
        planned.append((tmp_path / size, whisper_memory(ModelLayout((), metadata, ()))))
    command = [sys.executable, "-c", _ALLOCATE, *(path for path, _ in planned)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for (path, use), line in zip(planned, lines, strict=True):
        cache_bytes, compute_bytes = map(int, line.split())
        assert use.cache_bytes == cache_bytes, path.name
        assert compute_bytes <= use.compute_bytes < compute_bytes + 8 * MIB, path.name


def test_a_load_takes_the_planned_weights(whisper):
    (request,), launch = small_requests(settings_of(f"--whispermodel '{whisper}'"), None), Launch()
    with EngineHost(ModelLoader(request, launch), launch) as host:
        host.wait_until_loaded()
    planned = launch.plans[0].devices[-1].use
    assert launch.report.allocated[CPU].weights_bytes == pytest.approx(planned.weights_bytes, 1e-3)


def test_both_share_the_text_models_budget(wide, whisper, voice):
    line = f"-c 512 --whispermodel '{whisper}' --ttsmodel '{voice}' --ttsgpu"
    for flags, devices in (("", ()), ("--whisperdevice gpu", ("CUDA0",))):
        plan = plan_of(wide["dense"], f"{line} {flags}", gpus=[gpu("CUDA0")])
        assert [x.role.name for x in plan.residents] == ["transcription", "speech", "text"]
        assert [x.spec.devices for x in plan.before] == [devices, ()]
        assert (plan.before[0].bytes_on("CUDA0") > whisper.stat().st_size) == bool(devices)
        for device in plan.devices:
            assert sum(x.bytes_on(device.name) for x in plan.residents) == device.use.total_bytes
    assert "short" in str(plan_of(wide["dense"], line, ram=200 * MIB).problem)
