"""One load of the random model, made and recovered as a launch's is, and a timed reply."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from launcher.hardware.cards import Card
from launcher.hardware.nvidia import NvidiaProbe
from launcher.launching.ceilings import ceilings_path
from launcher.launching.loader import ALSO_USED_BY, ModelLoader
from launcher.launching.requests import lone_text_request
from launcher.models.layout import ModelLayout
from launcher.planning.inputs import PlanInputs
from launcher.planning.plan import Plan
from launcher.settings.values import Settings
from runtime.errors import EngineError
from runtime.host.engine_host import EngineHost, raise_if_failed
from runtime.protocol import RPC, Finished, GenerationRequest, Loaded
from runtime.sampling import Sampling

# A driver may first have to compile every kernel for a card that is newer than the build.
DEADLINE_S = 90
# Prompt and reply. A GPU reads a whole batch, which takes all of its scratch memory.
_GPU_TOKENS, _CPU_TOKENS = (600, 128), (48, 24)


@dataclass
class Trial:
    """It observes the loader and the host."""

    # Called between the first plan and its load.
    on_planned: Callable[[Plan], None] = lambda _: None
    inputs: PlanInputs = field(init=False)
    plans: list[Plan] = field(default_factory=list)
    said: list[str] = field(default_factory=list)
    report: Loaded = field(init=False)
    timed: Finished = field(init=False)
    # As the driver saw them after the reply.
    cards: tuple[Card, ...] = ()

    def run(self, settings: Settings, model: ModelLayout) -> "Trial":
        """Raises PannierError."""
        host = EngineHost(ModelLoader(lone_text_request(settings, model, self.notices), self), self)
        hung = EngineError(f"It did not finish within {DEADLINE_S} seconds.", "")
        deadline = threading.Timer(DEADLINE_S, host.stop, [hung])
        deadline.start()
        try:
            with host:
                host.wait_until_loaded()
                is_local = any(not x.startswith(RPC) for x in self.plans[-1].spec.devices)
                prompt_tokens, reply_tokens = _GPU_TOKENS if is_local else _CPU_TOKENS
                # The first reply also waits for kernels to load.
                _generate(host, prompt_tokens, 4)
                self.timed = _generate(host, prompt_tokens, reply_tokens)
                self.cards = NvidiaProbe().report().cards if is_local else ()
        finally:
            deadline.cancel()
            if self.plans:
                # A shortage that we made says nothing about the next check.
                ceilings_path(self.inputs).unlink(missing_ok=True)
        return self

    def planned(self, inputs: PlanInputs, plan: Plan) -> None:
        self.inputs = inputs
        self.plans.append(plan)
        if len(self.plans) == 1 and not plan.problem:
            self.on_planned(plan)

    def notices(self, notices: Iterable[str]) -> None:
        # Those before the first plan are the survey's, which has a check of its own. Which
        # programs the user runs is not for a public report.
        self.said += [x for x in notices if self.plans and ALSO_USED_BY not in x]

    def loaded(self, title: str, plan: Plan, report: Loaded) -> None:
        self.report = report

    def engine_restarting(self, title: str, error: EngineError) -> None:
        self.said.append(error.cause)

    def load_progress(self, fraction: float) -> None: ...
    def loading_ended(self) -> None: ...
    def reply_finished(
        self, request: GenerationRequest, reply: str, finished: Finished
    ) -> None: ...
    def engine_log(self, line: str) -> None: ...


def _generate(host: EngineHost, prompt_tokens: int, reply_tokens: int) -> Finished:
    request = GenerationRequest(
        "x" * prompt_tokens,
        reply_tokens=reply_tokens,
        sampling=Sampling(ban_end_tokens=True),
        streamed=False,
    )
    *_, last = host.generate(request)
    raise_if_failed(last)
    assert isinstance(last, Finished)
    return last
