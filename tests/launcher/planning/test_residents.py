"""Several models in one plan, and which of those loaded must leave for another."""

import json
from collections import Counter

import pytest

from launcher.launching.budget import residents_in_the_way
from launcher.launching.loader import ModelLoader
from launcher.launching.requests import small_requests
from launcher.planning.encoder_placement import PROCESS_RAM_BYTES
from launcher.units import GIB, MIB
from runtime.host.engine_host import EngineHost
from runtime.protocol import CPU
from tests.support import pannier, tiny_companions
from tests.support.hosting import Launch
from tests.support.planning import gpu, inputs_of, plan_of
from tests.support.settings import settings_of

TIGHT = "-c 32768 -b 32 --autofitpadding 0"


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return tiny_companions.write_embedder(tmp_path_factory.mktemp("embedder") / "e.gguf", 512)


def test_an_embeddings_model_takes_no_more_than_was_planned(embedder):
    (request,), launch = (
        small_requests(settings_of(f"--embeddingsmodel '{embedder}'"), None),
        Launch(),
    )
    with EngineHost(ModelLoader(request, launch), launch) as host:
        host.wait_until_loaded()
    allocated = launch.report.allocated[CPU].total_bytes
    planned = launch.plans[0].devices[-1].use.total_bytes - PROCESS_RAM_BYTES
    assert 8 * MIB < allocated <= planned < allocated + 5 * MIB


def test_the_footprints_add_up_and_the_text_model_gets_what_is_left(wide, embedder, companions):
    line = f"{TIGHT} --embeddingsmodel '{embedder}' --rerankmodel '{companions['reranker']}'"
    need = plan_of(wide["dense"], TIGHT, gpus=[gpu("Vulkan0")]).devices[0].use.total_bytes
    cards = [gpu("Vulkan0", need + MIB)]
    in_ram, on_gpu = (
        plan_of(wide["dense"], x, gpus=cards) for x in (line, f"{line} --embeddingsgpu")
    )
    for plan, devices in ((in_ram, ()), (on_gpu, ("Vulkan0",))):
        assert [x.role.name for x in plan.residents] == ["embedding", "rerank", "text"]
        assert [x.spec.devices for x in plan.before] == [devices] * 2
        assert plan.devices[0].free_bytes == need + MIB
        for device in plan.devices:
            assert sum(x.bytes_on(device.name) for x in plan.residents) == device.use.total_bytes
            assert device.spare_bytes >= 0
    assert on_gpu.gpu_weights_bytes < in_ram.gpu_weights_bytes


def test_a_worker_is_left_to_the_text_model(wide, embedder):
    line = f"--embeddingsmodel '{embedder}' --embeddingsgpu"
    plan = plan_of(wide["dense"], line, gpus=[gpu("RPC0")])
    assert [x.spec.devices for x in plan.residents] == [(), ("RPC0",)]


def test_only_those_leave_whose_memory_would_help(wide):
    need = plan_of(wide["dense"], TIGHT, gpus=[gpu("CUDA0")]).devices[0].use.total_bytes
    held = {"on the card": Counter(CUDA0=GIB, CPU=MIB), "in RAM": Counter(CPU=GIB)}

    def in_the_way(vram_bytes, ram_bytes, line=""):
        cards = [gpu("CUDA0", vram_bytes)]
        inputs = inputs_of(wide["dense"], f"{TIGHT} {line}", gpus=cards, ram=ram_bytes)
        return residents_in_the_way(inputs, held)

    assert in_the_way(need + MIB, GIB) == ()
    assert in_the_way(need // 2, GIB) == ["on the card"]
    assert "in RAM" in in_the_way(need + MIB, 100 * MIB)
    assert in_the_way(need, MIB, "-c 2000000") is None


def test_the_command_shows_each_resident_with_or_without_a_text_model(model, embedder):
    both = pannier.run("plan", model, "--embeddingsmodel", embedder)
    assert "for the embeddings model e.gguf" in both.stdout
    alone = json.loads(pannier.run("plan", "--embeddingsmodel", embedder, "--json").stdout)
    (resident,) = alone["residents"]
    assert (alone["fits"], resident["role"], resident["contextsize"]) == (True, "embedding", 128)
    short = pannier.run("plan", "--embeddingsmodel", embedder, "--ram", "10M")
    pannier.assert_explained(short, 1, "RAM is", "--embeddingsmaxctx")
