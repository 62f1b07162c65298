def test_choosing_a_projector_plans_again(start, model, companions):
    user = start(model)
    assert not user.plan().spec.projector
    user.set("mmproj", str(companions["fixed"]))
    assert user.plan().spec.projector


def test_the_bar_shows_each_resident(start, model, companions):
    user = start(model, "--embeddingsmodel", companions["embedder"])
    user.set("rerankmodel", str(companions["reranker"]))
    ram = user.plan().devices[-1]
    parts = {x.name: x.size_bytes for x in user.window.model_page.memory.rows[-1].bar.parts}
    used = ("Embeddings model", "Reranker", "Weights", "KV cache", "Compute")
    assert sum(parts[name] for name in used) == ram.use.total_bytes
