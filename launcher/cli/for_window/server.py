"""The server as the window's child: settings on stdin, events on stdout, the log on stderr."""

import threading
from collections.abc import Iterable
from concurrent.futures import wait
from pathlib import Path
from typing import Any

from launcher import events
from launcher.cli import files
from launcher.cli.console.exits import explained
from launcher.cli.console.reporter import Reporter
from launcher.cli.console.terminal import say
from launcher.cli.for_window.event_pipe import EventPipe, work_for_the_window
from launcher.cli.modes.serve import serve
from launcher.planning.inputs import PlanInputs
from launcher.planning.plan import Plan
from launcher.settings.records import from_record
from launcher.settings.values import Settings
from runtime.errors import EngineError
from runtime.host.engine_host import EngineHost
from runtime.protocol import Finished, GenerationRequest, Loaded, MemoryUse

_ACTIVITY_INTERVAL_S = 0.25


class _EventReporter(Reporter):
    def __init__(self, settings: Settings, pipe: EventPipe) -> None:
        super().__init__(settings, log_requests=True)
        self._pipe, self._send = pipe, pipe.send
        self._plan: Plan | None = None
        self._engine_has_clients = False

    def notices(self, notices: Iterable[str]) -> None:
        self._pipe.notices(notices)

    def model_path(self, settings: Settings) -> Path:
        path = files.model_path(settings, self._pipe)
        self._send(events.Stage("Planning"))
        return path

    def planned(self, inputs: PlanInputs, plan: Plan) -> None:
        super().planned(inputs, plan)
        self._plan = plan
        self._send(events.Stage("Loading the model", 0))

    def load_progress(self, fraction: float) -> None:
        self._send(events.Stage("Loading the model", fraction))

    def loaded(self, report: Loaded) -> None:
        super().loaded(report)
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


def _serve(record: dict[str, Any], pipe: EventPipe) -> None:
    settings = from_record(record)
    serve(settings, _EventReporter(settings, pipe))


if __name__ == "__main__":
    raise SystemExit(explained(lambda: work_for_the_window(_serve)))
