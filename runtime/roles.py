"""What a resident model can be for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Role:
    # As JSON gives it.
    name: str
    # In a sentence.
    title: str
    # The option that names its file.
    option_key: str
    # What its process runs: a module, and that module's arguments.
    command: tuple[str, ...]


EMBEDDING = Role(
    "embedding", "embeddings model", "embeddingsmodel", ("runtime.workers", "embedding")
)
RERANK = Role("rerank", "reranker", "rerankmodel", ("runtime.workers", "rerank"))
TRANSCRIPTION = Role(
    "transcription", "Whisper model", "whispermodel", ("runtime.workers", "transcription")
)
SPEECH = Role("speech", "voice", "ttsmodel", ("runtime.workers", "speech"))
TEXT = Role("text", "text model", "model", ("runtime.engine",))

# In the order that they are placed and loaded. Text is last, since it grows into what is left.
ROLES = (EMBEDDING, RERANK, TRANSCRIPTION, SPEECH, TEXT)
