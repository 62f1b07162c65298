"""Options for speech to text and text to speech."""

from launcher.settings.kinds import Choice, Integer, PathText, Switch
from launcher.settings.option import Group, Option

WHISPER_MODEL = Option(
    key="whispermodel",
    kind=PathText(),
    default="",
    group=Group.SPEECH,
    label="Whisper model",
    is_common=True,
    help="For speech to text: a whisper.cpp .bin file, a repository such as openai/whisper-small, "
    "or the word recommended.",
)
WHISPER_DEVICE = Option(
    key="whisperdevice",
    kind=Choice(("auto", "cpu", "gpu")),
    default="auto",
    group=Group.SPEECH,
    label="Whisper runs on",
    help="With auto, the tiny and base models run on the CPU and leave the VRAM to the text "
    "model. Larger ones go on a GPU if they fit.",
    since_release=4,
)
VOICE = Option(
    key="ttsmodel",
    kind=PathText(),
    default="",
    group=Group.SPEECH,
    label="Voice",
    is_common=True,
    help="For text to speech: a Piper .onnx voice, a speech model in llama.cpp's GGUF format, or "
    "the word recommended.",
)
VOICE_PROJECTOR = Option(
    key="ttswavtokenizer",
    kind=PathText(),
    default="",
    group=Group.SPEECH,
    label="Voice's mmproj",
    help="The second file of a GGUF voice, which turns its output into sound.",
)
VOICE_ON_GPU = Option(
    key="ttsgpu",
    kind=Switch(),
    default=False,
    group=Group.SPEECH,
    label="Voice on the GPU",
    help="Put a GGUF voice on a GPU, which leaves less VRAM for the text model. Piper voices "
    "always run on the CPU.",
)
VOICE_CONTEXT = Option(
    key="ttsmaxlen",
    kind=Integer(),
    default=4096,
    group=Group.SPEECH,
    label="Voice's context size",
    help="The most tokens, of text and audio together, that a GGUF voice may use for a sentence.",
)
VOICE_THREADS = Option(
    key="ttsthreads",
    kind=Integer(),
    default=0,
    group=Group.SPEECH,
    label="Voice's threads",
    help="How many CPU threads speak. 0 takes as many as --threads, up to four.",
    machine_specific=True,
)
