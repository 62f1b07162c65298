"""Several engines on one card."""

import json

from launcher.units import MIB
from tests.support import pannier, tiny_companions
from tests.support.full_size_models import full_size_model
from tests.support.residents import embed, loaded
from tests.support.simulated_cards import RTX_3060, RTX_3090


def test_models_share_a_card_while_each_is_wholly_on_it(machine, models, companions, tmp_path):
    machine.install(RTX_3090)
    sizes = {"small": ("llama-8b", 8192), "other": ("llama-8b", 8192), "long": ("llama-8b", 98304)}
    for name, (model, context) in sizes.items():
        config = {"model_param": str(full_size_model(models, model)), "contextsize": context}
        (tmp_path / f"{name}.kcpps").write_text(json.dumps(config))
    flags = ("--nomodel", "--routermode", "--admindir", tmp_path)
    with pannier.Server(*flags, "--embeddingsmodel", companions["embedder"]) as server:

        def contexts_after(name):
            server.generate(model=name, prompt="x" * 600, max_length=2)
            running = server.http.get("/api/ps").json()["models"]
            on_card = [x for x in running if x["size_vram"]]
            assert all(x["size"] == x["size_vram"] for x in on_card)
            assert sum(x["size_vram"] for x in on_card) <= RTX_3090.total_mib * MIB
            return sorted(x["context_length"] for x in on_card)

        assert contexts_after("small") == [8192]
        assert contexts_after("other") == [8192, 8192]
        assert contexts_after("long") == [8192, 98304]
        # It was used least recently, but it holds no VRAM.
        assert "embedder" in loaded(server)
        assert "ran out of memory" not in server.log


def test_an_embedder_on_the_card_is_counted_against_the_text_model(machine, models, tmp_path):
    machine.install(RTX_3060)
    embedder = tiny_companions.write_embedder(tmp_path / "e.gguf", width=2048, context=2048)
    flags = ("--embeddingsmodel", embedder, "--embeddingsgpu", "--autofitpadding", 0, "-c", 32768)
    with pannier.Server(full_size_model(models, "gemma-12b"), *flags) as server:
        server.generate(prompt="x" * 600, max_length=2)
        assert embed(server, input="x " * 3000).is_success
        assert all(x["size_vram"] for x in server.http.get("/api/ps").json()["models"])
        assert "out of memory" not in server.log and "report this" not in server.log
