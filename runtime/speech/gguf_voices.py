"""Tells from a GGUF's metadata whether it is part of a voice, and for which engine.

A voice for the pinned engine is two files, a model and an mmproj. Only the mmproj is sure to say
so: the models of Soprano, Chatterbox, Fish Audio and VoxCPM have ordinary text architectures.
"""

from collections.abc import Mapping

Metadata = Mapping[str, object]

_PROJECTOR_TYPE = "clip.gen.audio.projector_type"
# The engine also makes sound with these, but they sing or translate, and read no text aloud.
_OTHER_SOUND_PROJECTORS = ("yue2_gen", "minimax_music3_gen", "moshi_gen")
_VOICE_ARCHITECTURES = ("qwen3tts", "pockettts", "kokoro", "tiny-voca", "zonos3")
_KOBOLDCPP_ARCHITECTURES = {
    "parler-tts": "Parler for TTS.cpp",
    "dia": "Dia for TTS.cpp",
    "orpheus": "Orpheus for TTS.cpp",
    "wavtokenizer-dec": "OuteTTS's WavTokenizer",
}


def is_voice_projector(metadata: Metadata) -> bool:
    kind = metadata.get(_PROJECTOR_TYPE) or metadata.get("clip.projector_type")
    return (
        metadata.get("clip.has_gen_audio_encoder") is True and kind not in _OTHER_SOUND_PROJECTORS
    )


def is_voice_model(metadata: Metadata) -> bool:
    """True only if the file itself says so. Any model with a voice's mmproj may be one."""
    is_soprano = metadata.get("tokenizer.ggml.pre") == "soprano"
    is_known = metadata.get("general.architecture") in _VOICE_ARCHITECTURES
    return (is_soprano or is_known) and not koboldcpp_kind(metadata)


def koboldcpp_kind(metadata: Metadata) -> str | None:
    """The name of a voice that only KoboldCpp's engines run, if this is one."""
    architecture = str(metadata.get("general.architecture", ""))
    # Both engines use this name. llama.cpp cannot load a model without its block count.
    if architecture == "kokoro" and not all(
        f"kokoro.{key}" in metadata for key in ("block_count", "embedding_length")
    ):
        return "Kokoro for TTS.cpp"
    # The pinned engine spells it without the hyphen.
    if architecture.startswith("qwen3-tts"):
        return "Qwen3-TTS for qwen3-tts.cpp"
    # It is an ordinary language model in all but its name.
    names = (str(metadata.get(f"general.{key}", "")) for key in ("name", "basename"))
    if any("outetts" in name.lower().replace(" ", "") for name in names):
        return "OuteTTS"
    return _KOBOLDCPP_ARCHITECTURES.get(architecture)
