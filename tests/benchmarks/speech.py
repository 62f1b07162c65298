"""How fast speech is, both ways: python -m tests.benchmarks.speech [WHISPER.bin ...]"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from build_spec.whisper_source import build_whisper_cli
from launcher.cli.console.progress import TerminalProgress
from launcher.launching.fetching import fetch_starter
from runtime.audio.decoding import SAMPLE_RATE
from tests import speech_models
from tests.support import pannier
from tests.support.recordings import (
    KENNEDY,
    SENTENCES,
    encoded,
    kennedy,
    samples_of,
    wav_of,
    wrong_words,
)
from tests.support.residents import processes

_ROUNDS = 5
# OpenAI's "pcm" format has 24,000 samples a second, of two bytes.
_PCM_BYTES_PER_S = 48000
_REPLY_TOKENS = 128


def report(title, values, unit):
    print(
        f"{title}: {statistics.median(values):.2f}{unit} ({min(values):.2f} to {max(values):.2f})"
    )


def transcribe(server, data, **fields):
    started_at = time.perf_counter()
    reply = server.http.post(
        "/v1/audio/transcriptions", files={"file": data}, data=fields, timeout=None
    )
    return time.perf_counter() - started_at, reply.raise_for_status().json()["text"]


def stock_transcribe(model, path, *flags):
    """By its own clock, and without the time to load, since our server has loaded already."""
    command = (build_whisper_cli(), "-m", model, "-f", path, "-t", os.cpu_count(), "-nt", *flags)
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    load_ms, total_ms = (
        float(re.search(rf"{name} time = +([\d.]+)", result.stderr)[1])
        for name in ("load", "total")
    )
    return (total_ms - load_ms) / 1e3, result.stdout


def compare_with_stock(model, recordings):
    with pannier.Server("--whispermodel", model) as server:
        for path, said in recordings:
            # Ours decodes greedily. By default it searches five beams, and assumes English.
            for title, flags, fields in (
                ("its defaults", (), {"language": "en"}),
                ("greedy", ("-bs", 1, "-bo", 1), {"language": "en"}),
                ("greedy, any language", ("-bs", 1, "-bo", 1, "-l", "auto"), {}),
            ):
                ratios = []
                for _ in range(_ROUNDS):
                    ours_s, ours = transcribe(server, path.read_bytes(), **fields)
                    theirs_s, theirs = stock_transcribe(model, path, *flags)
                    ratios.append(theirs_s / ours_s)
                wrong = " and ".join(f"{wrong_words(said, x):.1%}" for x in (ours, theirs))
                facts = f"ours {ours_s:.2f} s, wrong words {wrong}"
                report(f"{model.name}, {path.name}, against {title} ({facts})", ratios, " times")


def speak(server, text, form):
    """The seconds until the first sound and until the last, and the audio."""
    started_at, times, pieces = time.perf_counter(), [], []
    body = {"input": text, "response_format": form}
    with server.http.stream("POST", "/v1/audio/speech", json=body) as reply:
        for piece in reply.raise_for_status().iter_bytes():
            pieces.append(piece)
            # A header alone is no sound.
            if sum(map(len, pieces)) > 1000:
                times.append(time.perf_counter() - started_at)
    return times[0], times[-1], b"".join(pieces)


def measure_voice(server):
    for form in ("pcm", "mp3"):
        report(f"First sound, {form}", [speak(server, x, form)[0] for x in SENTENCES], " s")
    runs = [speak(server, " ".join(SENTENCES), "pcm") for _ in range(_ROUNDS)]
    report("Against playing", [len(x) / _PCM_BYTES_PER_S / s for _, s, x in runs], " times")
    heard = (transcribe(server, speak(server, x, "wav")[2])[1] for x in SENTENCES)
    print(f"Wrong words, spoken and heard: {wrong_words(' '.join(SENTENCES), ' '.join(heard)):.1%}")


def measure_an_hour(server, samples):
    hour = encoded(np.resize(samples, 3600 * SAMPLE_RATE), "mp3", "libmp3lame", SAMPLE_RATE)
    (worker,), sizes = processes(server, "transcription"), []
    started_at = time.perf_counter()
    fields = {"files": {"file": hour}, "data": {"stream": "true"}}
    with server.http.stream("POST", "/v1/audio/transcriptions", **fields) as reply:
        sizes += (worker.memory_info().rss / 1e6 for _ in reply.raise_for_status().iter_lines())
    peaks = ", ".join(f"{part.max():.0f}" for part in np.array_split(sizes, 4))
    took_s = time.perf_counter() - started_at
    print(f"An hour, as {len(hour) / 1e6:.0f} MB: {took_s:.0f} s. Most MB in each quarter: {peaks}")


def compare_memory_with_plan(server):
    planned = {x["name"]: x["size"] for x in server.http.get("/api/ps").json()["models"]}
    for role in ("transcription", "speech"):
        (worker,) = processes(server, role)
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{worker.pid}/status").read_text())
        print(f"Most RAM for {role}: {int(peak[1]) * 1024 / 1e6:.0f} MB")
    print("Planned:", ", ".join(f"{name} {size / 1e6:.0f} MB" for name, size in planned.items()))


def decode_s(server):
    # ggml's threads spin for a while.
    time.sleep(0.3)
    started_at = time.perf_counter()
    server.generate(max_length=_REPLY_TOKENS, ban_eos_token=True)
    return time.perf_counter() - started_at


def main(folder):
    text = (fetch_starter(TerminalProgress()), "-c", 2048, "--nospeculation")
    whispers = [Path(x).absolute() for x in sys.argv[1:]] or [speech_models.whisper_tiny()]
    speech = ("--whispermodel", whispers[0], "--ttsmodel", speech_models.piper_voice())
    os.environ["PANNIER_HOME"] = str(folder / "home")
    short, long = folder / "kennedy.wav", folder / "sentences.wav"
    with pannier.Server(*text, *speech) as server, pannier.Server(*text) as alone:
        measure_voice(server)
        samples = samples_of(speak(server, " ".join(SENTENCES), "wav")[2])
        measure_an_hour(server, samples)
        compare_memory_with_plan(server)
        ratios = [decode_s(alone) / decode_s(server) for _ in range(5 * _ROUNDS)]
        report("Text decode beside both, against alone", ratios, " times")
    short.write_bytes(kennedy())
    long.write_bytes(wav_of(samples))
    for model in whispers:
        compare_with_stock(model, ((short, KENNEDY), (long, " ".join(SENTENCES))))


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))
