"""The models that run in the text model's own engine."""

from dataclasses import dataclass

from launcher.models.checks import check_text_model, check_vocabulary
from launcher.models.layout import ModelLayout
from runtime.errors import EngineError

# The sizes of one family pad their vocabularies differently.
_PADDING_TOKENS = 512


@dataclass(frozen=True)
class Companions:
    projector: ModelLayout | None = None
    draft_model: ModelLayout | None = None


ALONE = Companions()


def check_projector(projector: ModelLayout) -> None:
    if not projector.metadata.get("clip.has_vision_encoder"):
        raise EngineError(
            f"{projector.path.name} is not a vision projector.",
            "Give --mmproj the file with mmproj in its name that was published with the model.",
        )


def check_draft_model(draft: ModelLayout, model: ModelLayout) -> None:
    check_text_model(draft)
    check_vocabulary(draft)
    kinds = {each.metadata.get("tokenizer.ggml.model") for each in (draft, model)}
    if len(kinds) > 1 or abs(draft.vocabulary_size - model.vocabulary_size) > _PADDING_TOKENS:
        raise EngineError(
            f"{draft.path.name} has another vocabulary ({draft.vocabulary_size} tokens) than "
            f"{model.path.name} ({model.vocabulary_size}).",
            "Give --draftmodel a small model of the same family.",
        )
