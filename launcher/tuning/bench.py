"""Loads a model with one tuning after another, and times it."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from launcher.diagnosis import failures
from launcher.launching.loader import recalled
from launcher.launching.stored_tunings import with_tuning
from launcher.planning.inputs import plan_inputs
from launcher.planning.plan import Plan
from launcher.planning.request import ResidentRequest
from launcher.planning.tuning import Tuning
from launcher.probing.dry_runs import calibrate, settle
from launcher.probing.survey import connect_engine, engine_environment, survey
from launcher.tuning.quiet import QuietCheck
from runtime.host.engine_host import raise_if_failed
from runtime.host.link import EngineDied, EngineLink
from runtime.protocol import Finished, Generate, GenerationRequest, Loaded
from runtime.sampling import Sampling

_SAMPLES = 3
_PROMPT_S, _REPLY_S = 1.5, 0.5
_PROBE_TOKENS = (32, 8)
_MOST_TOKENS = (2048, 64)
# Many different ones, so that a model's experts all get work.
_WORDS = (
    "the of and to in is that it was for on are as with his they at be this from have or by one "
    "had not but what all were when we there can an your which their said if do will each about"
)


@dataclass(frozen=True)
class Speeds:
    read_per_s: float
    written_per_s: float


class Bench:
    def __init__(self, request: ResidentRequest) -> None:
        self._request, self._engine_options = request, request.options.engine
        # Of a prompt and its reply. They are fitted to the first load's speed.
        self.tokens: tuple[int, int] | None = None
        with self._explained(), self._new_engine() as engine:
            machine = survey(engine, self._engine_options).machine
            inputs = plan_inputs(request, machine, partial(calibrate, engine, machine.cpu))
        self.inputs, _ = recalled(inputs)

    def plan(self, tuning: Tuning) -> Plan:
        with self._explained(), self._new_engine() as engine:
            connect_engine(engine, self._engine_options)
            calibrated = partial(calibrate, engine, self.inputs.machine.cpu)
            inputs = with_tuning(self.inputs, tuning, calibrated)
            return settle(engine, inputs)[1]

    def measure(self, plan: Plan) -> list[Speeds]:
        """Raises EngineError if the engine fails."""
        check_quiet, samples = QuietCheck(), []
        with self._explained(), self._new_engine() as engine:
            connect_engine(engine, self._engine_options)
            engine.child.send(replace(plan.spec, reuse_prefix=False, draft_tokens=0))
            next(x for x in engine.messages() if isinstance(x, Loaded))
            check_quiet()
            warm = _time(engine, *_PROBE_TOKENS)
            if not self.tokens:
                wanted = (warm.read_per_s * _PROMPT_S, warm.written_per_s * _REPLY_S)
                prompt, reply = (
                    max(least, min(most, plan.spec.context_tokens // 2, 2 ** round(math.log2(x))))
                    for x, least, most in zip(wanted, _PROBE_TOKENS, _MOST_TOKENS, strict=True)
                )
                self.tokens = prompt, reply
            for _ in range(_SAMPLES):
                samples.append(_time(engine, *self.tokens))
                check_quiet()
            return samples

    def _new_engine(self) -> EngineLink:
        return EngineLink(environment=engine_environment(self._engine_options))

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except EngineDied as death:
            raise failures.explain(death, True, self._engine_options, self._request) from None


def _time(engine: EngineLink, prompt_tokens: int, reply_tokens: int) -> Speeds:
    request = GenerationRequest(
        " ".join(itertools.islice(itertools.cycle(_WORDS.split()), prompt_tokens)),
        reply_tokens=reply_tokens,
        context_tokens=prompt_tokens + reply_tokens,
        sampling=Sampling(ban_end_tokens=True),
        streamed=False,
    )
    engine.child.send(Generate(0, request))
    for message in engine.messages():
        for event in message if isinstance(message, list) else ():
            raise_if_failed(event)
            if isinstance(event, Finished):
                return Speeds(event.prompt_tokens / event.prompt_s, event.reply_tokens_per_s)
    raise AssertionError("an engine's messages end only by raising")
