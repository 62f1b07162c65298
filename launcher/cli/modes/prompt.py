"""`--prompt`: one continuation on stdout."""

from launcher.cli import files
from launcher.cli.engine import generate, running_engine
from launcher.settings.options import run, text
from launcher.settings.values import Settings
from runtime.protocol import GenerationRequest
from runtime.sampling import Sampling

# KoboldCpp's choices, which scripts have come to expect.
TERMINAL_SAMPLING = Sampling(temperature=0.8, top_k=100, top_p=0.92, repeat_penalty=1.07)
_DEFAULT_REPLY_TOKENS = 100


def one_off_reply_tokens(settings: Settings) -> int:
    return max(settings[text.REPLY_LIMIT], 0) or _DEFAULT_REPLY_TOKENS


def print_completion(settings: Settings) -> None:
    request = GenerationRequest(
        settings[run.PROMPT],
        reply_tokens=one_off_reply_tokens(settings),
        sampling=TERMINAL_SAMPLING,
    )
    with running_engine(settings, files.model_path(settings)) as host:
        host.wait_until_loaded()
        generate(host, request, echo=True)
        print()
