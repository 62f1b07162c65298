"""`--benchmark`: how fast the model reads a full context, and writes at the end of it."""

import csv
import io
from datetime import UTC, datetime
from pathlib import Path

from launcher.cli import files
from launcher.cli.console.terminal import say
from launcher.cli.engine import generate, running_engine
from launcher.cli.modes.prompt import one_off_reply_tokens
from launcher.settings.options.reuse import NO_SPECULATION, RAM_CACHE
from launcher.settings.options.run import BENCHMARK
from launcher.settings.paths import as_path
from launcher.settings.values import Settings, Source
from launcher.texts import printable
from runtime.errors import UsageError
from runtime.protocol import Finished, GenerationRequest, LoadSpec
from runtime.sampling import Sampling

COLUMNS = (
    *("Timestamp", "Backend", "Layers", "Model", "MaxCtx", "GenAmount", "ProcessingTime"),
    *("ProcessingSpeed", "GenerationTime", "GenerationSpeed", "TotalTime", "Output", "Flags"),
)
_SHOWN_REPLY_CHARACTERS = 20
# Spreadsheets take a cell that begins with one of these for a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def benchmark(settings: Settings) -> None:
    table = _table_path(settings)
    # Its text is the same each time, and repeats itself: neither may count as speed.
    settings = settings.with_value(RAM_CACHE, 0).with_value(NO_SPECULATION, True)
    with running_engine(settings, files.model_path(settings)) as host:
        context = host.wait_until_loaded().context_tokens
        say(f"Reading a prompt that fills the context of {context} tokens.")
        # Too long on purpose: the engine cuts it to exactly what fits.
        request = GenerationRequest(
            " 1" * context,
            reply_tokens=one_off_reply_tokens(settings),
            sampling=Sampling(ban_end_tokens=True),
            streamed=False,
        )
        reply, finished = generate(host, request, echo=False)
        assert host.spec
        row = _row(host.spec, reply, finished)
    units = {"Time": " s", "Speed": " tokens/s"}
    for column, value in row.items():
        unit = next((unit for end, unit in units.items() if column.endswith(end)), "")
        print(printable(f"{column}: {value}{unit}"))
    if table:
        _append(table, row)


def _row(spec: LoadSpec, reply: str, finished: Finished) -> dict[str, object]:
    values = (
        datetime.now(UTC).isoformat(timespec="seconds"),
        " ".join(spec.devices) or "CPU",
        spec.gpu_layers,
        spec.model_path.stem,
        spec.context_tokens,
        finished.reply_tokens,
        round(finished.prompt_s, 3),
        round(finished.prompt_tokens / finished.prompt_s, 2),
        round(finished.reply_s, 3),
        round(finished.reply_tokens_per_s, 2),
        round(finished.prompt_s + finished.reply_s, 3),
        " ".join(reply[:_SHOWN_REPLY_CHARACTERS].split()),
        f"threads={spec.threads} blasthreads={spec.batch_threads} batchsize={spec.batch_tokens} "
        f"flashattention={spec.flash_attention} quantkv={spec.key_cache_type}",
    )
    return dict(zip(COLUMNS, values, strict=True))


def _table_path(settings: Settings) -> Path | None:
    """Checked before the run, which may take minutes."""
    if (typed := settings[BENCHMARK]) in (None, "stdout"):
        return None
    path = as_path(typed or "")
    remedy = "Give --benchmark a new .csv file in a folder that exists, or one that it wrote."
    if settings.source(BENCHMARK) is Source.FILE and path.resolve().suffix.lower() != ".csv":
        raise UsageError(f"The config's benchmark names {path}, which is not a .csv file.", remedy)
    try:
        start = _start_of(path)
    except OSError as error:
        raise UsageError(
            f"Cannot write the benchmark to {path}: {error.strerror}.", remedy
        ) from None
    if start and not start.replace('"', "").startswith(",".join(COLUMNS[:4])):
        raise UsageError(
            f"{path} holds something other than comma-separated benchmark rows.", remedy
        )
    return path


def _start_of(path: Path) -> str:
    if not path.exists():
        path.parent.resolve(strict=True)
        return ""
    with path.open("r+", encoding="utf-8-sig", errors="replace") as file:
        return file.read(256)


def _append(path: Path, row: dict[str, object]) -> None:
    cells = [
        f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
        for value in row.values()
    ]
    try:
        with path.open("a+b") as file:
            lines = io.StringIO()
            if not file.tell():
                csv.writer(lines).writerow(COLUMNS)
            elif file.seek(-1, io.SEEK_END) and file.read() != b"\n":
                lines.write("\r\n")
            csv.writer(lines).writerow(cells)
            file.write(lines.getvalue().encode(errors="replace"))
    except OSError as error:
        remedy = "Close it in other programs. The figures are printed above."
        raise UsageError(
            f"Cannot write the benchmark to {path}: {error.strerror}.", remedy
        ) from None
    say(f"Added a row to {path}")
