"""Models that read a whole text for one output: embedders and rerankers."""

from launcher.models.checks import check_text_model, check_vocabulary
from launcher.models.layout import ModelLayout
from runtime.errors import EngineError
from runtime.protocol import Pooling
from runtime.roles import EMBEDDING, RERANK, TEXT, Role

# Values of llama_pooling_type.
_POOLINGS: dict[object, Pooling] = {1: "mean", 2: "first", 3: "last", 4: "rank"}
_ANOTHER_RERANKER = "Give --rerankmodel a model such as bge-reranker or Qwen3-Reranker."
_CLASSIFIER_TENSORS = ("cls.weight", "cls.output.weight")


def role_of(model: ModelLayout) -> Role:
    """Older rerankers name no pooling, but each has a classifier."""
    pooling = _POOLINGS.get(model.value("pooling_type"))
    if pooling == "rank" or (not pooling and looks_both_ways(model) and _has_classifier(model)):
        return RERANK
    return EMBEDDING if pooling or looks_both_ways(model) else TEXT


def check_encoder(model: ModelLayout, role: Role) -> None:
    check_text_model(model)
    check_vocabulary(model)
    if role is EMBEDDING and _POOLINGS.get(model.value("pooling_type")) == "rank":
        raise EngineError(
            f"{model.path.name} is a reranker, which gives scores and no embeddings.",
            "Give --embeddingsmodel an embedding model, and this file to --rerankmodel.",
        )
    if role is RERANK and not _has_classifier(model):
        raise EngineError(
            f"{model.path.name} is not a reranker: it has no layer that gives a score.",
            _ANOTHER_RERANKER,
        )
    # llama.cpp's converter drops it from BERT's own cross-encoders, such as ms-marco-MiniLM.
    lacks_pooler = all(tensor.name != "cls.weight" for tensor in model.tensors)
    if role is RERANK and model.architecture == "bert" and lacks_pooler:
        raise EngineError(
            f"{model.path.name} was converted without its pooler, so its scores mean nothing.",
            "Make the file from its original with pannier convert, which keeps the pooler.",
        )


def looks_both_ways(model: ModelLayout) -> bool:
    return model.value("attention.causal") is False


def pooling_of(model: ModelLayout, role: Role) -> Pooling:
    """Where the file names none: only a last token has seen all of a text that is read forwards."""
    unnamed: Pooling = "mean" if looks_both_ways(model) else "last"
    return "rank" if role is RERANK else _POOLINGS.get(model.value("pooling_type"), unnamed)


def _has_classifier(model: ModelLayout) -> bool:
    return any(tensor.name in _CLASSIFIER_TENSORS for tensor in model.tensors)
