"""The server as the window's child: settings on stdin, events on stdout, the log on stderr."""

import contextlib
import json
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Iterable
from concurrent.futures import wait
from pathlib import Path
from typing import IO

from launcher import events
from launcher.cli.exits import explained
from launcher.cli.reporter import Reporter
from launcher.cli.serve import serve
from launcher.cli.terminal import say
from launcher.models.starter import fetch_starter
from launcher.planning.plan import Plan
from launcher.planning.situation import Situation
from launcher.settings.records import from_record
from launcher.settings.values import Settings
from runtime.errors import EngineError, PannierError
from runtime.host.engine_host import EngineHost
from runtime.protocol import Finished, GenerationRequest, Loaded, MemoryUse

_ACTIVITY_INTERVAL_S = 0.25
_STOPPING_S = 4
_MAX_UNSENT_LOG_LINES = 10_000


class _EventPipe:
    """A window that is slow to read must not hold up replies."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._unsent: queue.SimpleQueue[events.Event | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write, args=(pipe,), daemon=True)
        self._writer.start()

    def send(self, event: events.Event) -> None:
        is_log = isinstance(event, events.ClientText | events.EngineLine)
        if not is_log or self._unsent.qsize() < _MAX_UNSENT_LOG_LINES:
            self._unsent.put(event)

    def close(self) -> None:
        self._unsent.put(None)
        self._writer.join(_STOPPING_S)

    def _write(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:
            for event in iter(self._unsent.get, None):
                pipe.write(events.encode(event))
                pipe.flush()


class _EventReporter(Reporter):
    def __init__(self, settings: Settings, pipe: _EventPipe) -> None:
        super().__init__(settings, log_requests=True)
        self._send = pipe.send
        self._plan: Plan | None = None
        self._engine_has_clients = False

    def notices(self, notices: Iterable[str]) -> None:
        notices = list(notices)
        super().notices(notices)
        for notice in notices:
            self._send(events.Notice(notice))

    def fetch_starter(self) -> Path:
        def begin(stage: str) -> None:
            say(stage)
            self._send(events.Stage(stage))

        path = fetch_starter(
            begin, lambda x: self._send(events.Stage("Downloading the starter", x))
        )
        self._send(events.Stage("Planning"))
        return path

    def planned(self, situation: Situation, plan: Plan) -> None:
        super().planned(situation, plan)
        self._plan = plan
        self._send(events.Stage("Loading the model", 0))

    def load_progress(self, fraction: float) -> None:
        self._send(events.Stage("Loading the model", fraction))

    def loaded(self, report: Loaded) -> None:
        assert self._plan
        self._engine_has_clients = True
        used = [device for device in self._plan.devices if device.use.total_bytes]
        self._send(
            events.Memory(
                [device.title for device in used],
                [device.use.total_bytes for device in used],
                [report.allocated.get(device.name, MemoryUse()).total_bytes for device in used],
                report.info.context_tokens,
                self._plan.tokens_per_s,
            )
        )

    def serving(self, host: EngineHost, url: str, ready_line: str) -> None:
        say(ready_line)
        self._send(events.Ready(url, ready_line))
        self._watch(host)

    def swapped(self, model_path: Path, host: EngineHost) -> None:
        super().swapped(model_path, host)
        self._send(events.Swapped(model_path.name, loaded=True))
        self._watch(host)

    def unloaded(self, model_path: Path, for_good: bool) -> None:
        super().unloaded(model_path, for_good)
        self._send(events.Swapped("" if for_good else model_path.name, loaded=False))

    def _watch(self, host: EngineHost) -> None:
        threading.Thread(target=self._report_activity, args=(host,), daemon=True).start()

    def engine_restarting(self, error: EngineError) -> None:
        super().engine_restarting(error)
        self._engine_has_clients = False
        self._send(events.Failure(error.cause, error.remedy, list(error.flags), recovering=True))

    def engine_log(self, line: str) -> None:
        # From then on it may quote a request, such as a grammar that it could not parse.
        kind = events.ClientText if self._engine_has_clients else events.EngineLine
        if self._verbosity > 0 or not self._engine_has_clients:
            self._send(kind(f"engine: {line}"))

    def reply_finished(self, request: GenerationRequest, reply: str, finished: Finished) -> None:
        super().reply_finished(request, reply, finished)
        tokens = finished.prompt_tokens + finished.reply_tokens
        self._send(events.Replied(tokens, finished.reply_tokens_per_s))

    def _log_text(self, line: str) -> None:
        self._send(events.ClientText(line))

    def _report_activity(self, host: EngineHost) -> None:
        reported = 0
        while not wait([host.ended], timeout=_ACTIVITY_INTERVAL_S).done:
            if (open_requests := host.open_requests) != reported:
                reported = open_requests
                self._send(events.Busy(open_requests))
        self._send(events.Busy(0))


def _stop_with_the_window(pipe_in: IO[bytes]) -> None:
    pipe_in.read()
    os.kill(os.getpid(), signal.SIGTERM)
    # A download or a driver may not let go. Our children follow us in any case.
    time.sleep(_STOPPING_S)
    os._exit(0)


def _serve_for_the_window() -> int:
    # Programs that we start, such as the browser, must get neither pipe.
    pipe_in = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    pipe = _EventPipe(os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if not (line := pipe_in.readline()):
        return 0
    threading.Thread(target=_stop_with_the_window, args=(pipe_in,), daemon=True).start()
    try:
        settings = from_record(json.loads(line))
        serve(settings, _EventReporter(settings, pipe))
    except PannierError as error:
        pipe.send(events.Failure(error.cause, error.remedy, list(error.flags)))
        raise
    finally:
        pipe.close()
    return 0


if __name__ == "__main__":
    raise SystemExit(explained(_serve_for_the_window))
