"""Downloads Whisper models and Piper voices, which are not GGUF files."""

from pathlib import Path

from launcher import storage
from launcher.downloads.checkpoints import fetch_converted
from launcher.downloads.failures import explained
from launcher.downloads.fetching import fetch_from_hub
from launcher.downloads.hub import list_repository
from launcher.downloads.places import note_choice
from launcher.downloads.references import Repository
from launcher.models.names import speech_files
from launcher.models.voices import A_VOICE_THAT_WORKS
from launcher.progress import Progress
from runtime.errors import UsageError
from runtime.long_paths import openable
from runtime.roles import SPEECH, TRANSCRIPTION

# KoboldCpp's templates link to it. All its files are for KoboldCpp's own speech engines.
_KOBOLDCPP_VOICES = "koboldcpp/tts"


def fetch_speech_model(
    repository: Repository, option_key: str, chosen: Path | None, progress: Progress
) -> Path | None:
    """None for what is a GGUF like any other."""
    if repository.name.lower() == _KOBOLDCPP_VOICES:
        raise UsageError(
            f"{repository} is a KoboldCpp voice, which Pannier's engine cannot run.",
            A_VOICE_THAT_WORKS,
        )
    if option_key not in (TRANSCRIPTION.option_key, SPEECH.option_key):
        return None
    if names := speech_files(repository.file):
        with explained(repository):
            listing = list_repository(repository)
        return fetch_from_hub(listing, listing.named(names), chosen, progress)
    if option_key == SPEECH.option_key:
        return None
    if "whisper" not in repository.name.lower() or repository.file:
        raise UsageError(
            f"{repository} is not a Whisper model.",
            "Give a link to a whisper.cpp .bin file, or a repository such as openai/whisper-small.",
        )
    name = f"{repository.name.partition('/')[2]}-Q8_0.bin"
    path = fetch_converted(
        repository.name, openable((chosen or storage.models_folder()) / name), progress
    )
    note_choice(repository, chosen, option_key, path)
    return path
