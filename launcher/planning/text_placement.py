"""Places a text model: its layers, its context and its companions."""

import math
from dataclasses import replace
from functools import partial

from launcher.hardware.machine import Gpu
from launcher.planning import speed, verdict
from launcher.planning.backends import choose_gpus, reserves_of
from launcher.planning.companions import place_companions
from launcher.planning.context_size import choose_context
from launcher.planning.inputs import PlanInputs, context_range
from launcher.planning.ledger import Ledger, moved_by_name
from launcher.planning.overrides import asked_overrides, rules_for
from launcher.planning.parallel_requests import with_affordable_sequences
from launcher.planning.placement import Placement, Rig
from launcher.planning.placer import Placer
from launcher.planning.plan import Plan
from launcher.planning.saved import saved_ram_bytes
from launcher.planning.spec import as_loaded, unplaced_spec
from launcher.planning.speculation import with_mtp
from launcher.planning.verdict import DevicePlan
from runtime.protocol import CPU, RPC, LoadSpec, MemoryUse

# A context that nobody asked for should not take the last of the RAM.
_RAM_SHARE_FOR_GROWTH = 0.8
# Of the speed and the context without it: an MTP layer may cost no more than the rest.
_KEPT_WITH_MTP = 0.75
_NO_TENSOR_SPLIT = (
    "splitmode tensor is refused, and the model is split by layer. This engine's tensor split is "
    "experimental: it aborts on some models, and does not say how much each GPU would need."
)
_NO_FLASH_ATTENTION = (
    "The engine turns flash attention off for this load, which takes more memory. Either a GPU "
    "has none for this model, or a layer's attention and its KV cache are on different devices."
)
_FULL_WINDOW_CACHE = (
    "This sliding-window model has a full-size KV cache, which costs memory. "
    "To change that, add --useswa."
)


def place_text_model(inputs: PlanInputs) -> Plan:
    return with_affordable_sequences(inputs, _with_affordable_mtp)


def _with_affordable_mtp(inputs: PlanInputs) -> Plan:
    plain = _PlanBuilder(inputs).plan()
    if not (report := inputs.calibration.with_mtp):
        return plain
    speculative = _PlanBuilder(replace(inputs, calibration=report)).plan()
    if _is_affordable(speculative, plain):
        return speculative
    return replace(plain, notices=(*plain.notices, "There is no room for the model's MTP layer."))


def _is_affordable(speculative: Plan, plain: Plan) -> bool:
    return (
        not speculative.problem
        and speculative.overdrawn_devices <= plain.overdrawn_devices
        and speculative.spec.context_tokens >= plain.spec.context_tokens * _KEPT_WITH_MTP
        and speculative.tokens_per_s >= plain.tokens_per_s * _KEPT_WITH_MTP
    )


def _has_sliding_window(inputs: PlanInputs) -> bool:
    """The engine then keeps two caches. A header may name a window that it does not use."""
    return sum(bool(cache.key_bytes) for cache in inputs.calibration.contexts[0].caches) > 1


class _PlanBuilder:
    def __init__(self, inputs: PlanInputs) -> None:
        options = inputs.options
        # As in KoboldCpp, no layers at all is still obeyed.
        if options.placement.autofit and options.placement.gpu_layers != 0:
            options = options.placed_automatically()
        model = as_loaded(options.model, inputs.model)
        self._inputs = inputs = inputs.with_options(options).with_model(model)
        self._options = options
        self._notices: list[str] = []
        self._choice = choose_gpus(
            options.devices, options.placement, inputs.machine.gpus, self._notices
        )
        self._gpus = self._choice.gpus
        self._rules = asked_overrides(options.placement, model, self._gpus, self._notices)
        self._layer_count = model.block_count + 1
        layers = options.placement.gpu_layers
        self._asked_layers = None if layers is None else min(layers, self._layer_count)
        if options.placement.split_mode == "row":
            self._notices.append("This engine cannot split by row, so it splits by layer.")
        if options.placement.split_mode == "tensor" and len(self._gpus) > 1:
            self._notices.append(_NO_TENSOR_SPLIT)
        if inputs.lacks_flash_attention:
            self._notices.append(_NO_FLASH_ATTENTION)
        if options.context.full_window_cache and _has_sliding_window(inputs):
            self._notices.append(_FULL_WINDOW_CACHE)
        self._reserves = reserves_of(options.devices, inputs.machine.gpus)
        self._companions = place_companions(
            options, inputs.request.companions, inputs.calibration, self._hosts(), self._notices
        )
        self._ledger = Ledger(
            inputs,
            self._spec(context_range(options.context, model)[0], []),
            self._gpus,
            self._companions.size_bytes,
        )

    def plan(self) -> Plan:
        least, most = context_range(self._options.context, self._inputs.model)
        context, placement = choose_context(
            least, most, self._place, self._ledger.weights, self._overdraws
        )
        spec = self._placed_spec(placement, context)
        devices = self._devices(placement, spec)
        from_disk = spec.mmap and not spec.mlock
        if from_disk and devices[-1].spare_bytes < 0:
            # A repacked weight is a copy, which the system cannot drop and read again.
            spec = replace(spec, repack=False)
            devices = self._devices(placement, spec)
        saved = saved_ram_bytes(
            self._options.prompt_cache, devices, self._inputs.ceilings, self._notices
        )
        spec = replace(spec, saved_ram_bytes=saved)
        by_hand = self._options.placement.by_hand
        read = self._ledger.bytes_read_per_token(placement)
        machine, tuning = self._inputs.machine, self._inputs.tuning
        return Plan(
            spec=spec,
            devices=devices,
            tokens_per_s=speed.tokens_per_s(read, machine, spec.threads, placement.layers, tuning),
            problem=verdict.shortage(devices, from_disk, by_hand),
            notices=(*self._notices, *verdict.warnings(devices, from_disk)),
            by_hand=by_hand,
        )

    def _hosts(self) -> list[tuple[Gpu, int]]:
        """The GPUs that may take a companion model, with their budgets."""
        gpus, shares = self._gpus, self._choice.shares
        cards = sorted(
            (card for card in range(len(gpus)) if not shares or shares[card]),
            key=lambda x: (gpus[x].backend == RPC, x != self._choice.main, -self._budget(x)),
        )
        return [(gpus[card], self._budget(card)) for card in cards]

    def _overdraws(self, placement: Placement, context: int) -> bool:
        """Whether a context that nobody asked for would take more than it should."""
        memory = self._ledger.memory(placement, context, repack=True)
        budgets: dict[str, float] = {
            gpu.name: self._budget(card) for card, gpu in enumerate(self._gpus)
        }
        budgets[CPU] = self._inputs.ceilings.get(CPU, math.inf)
        if (ram := verdict.ram_for_the_cpu(self._inputs.machine, memory)) is not None:
            budgets[CPU] = min(
                budgets[CPU], ram * _RAM_SHARE_FOR_GROWTH - verdict.RAM_RESERVE_BYTES
            )
        elif memory[CPU].cache_bytes:
            return True
        return any(use.total_bytes > budgets[name] for name, use in memory.items())

    def _place(self, context: int, expert_limit_bytes: float = math.inf) -> Placement:
        weights, attached = self._ledger.weights, self._ledger.attached_bytes(context)
        placer = Placer(self._rig(context, keep_reserves=True), weights, attached)
        if self._asked_layers is None or not self._gpus:
            whole = self._rules or self._inputs.tuning.whole_layers
            return placer.automatic(not whole, expert_limit_bytes)
        if self._asked_layers == 0:
            # The GPU that the user named still reads prompts faster than the CPU does.
            return placer.forced(0).with_cards([0])
        return (
            placer.exactly(self._asked_layers)
            or Placer(self._rig(context, keep_reserves=False), weights, attached).exactly(
                self._asked_layers
            )
            or placer.forced(self._asked_layers)
        )

    def _rig(self, context: int, keep_reserves: bool) -> Rig:
        gpus, pinned = self._gpus, self._ledger.weights.pinned + self._companions.size_bytes
        budgets = [
            (self._budget(card) if keep_reserves else gpu.free_bytes) - pinned[gpu.name]
            for card, gpu in enumerate(gpus)
        ]
        shares = self._choice.shares
        ranking = sorted(
            (card for card in range(len(gpus)) if not shares or shares[card]),
            key=lambda x: (x != self._choice.main, -speed.bandwidth(gpus[x]), -budgets[x]),
        )
        named = {*(rule.device for rule in self._rules), *self._companions.size_bytes}
        required = frozenset(card for card, gpu in enumerate(gpus) if gpu.name in named)
        return Rig(budgets, ranking, required, shares, partial(self._ledger.gpu_compute, context))

    def _budget(self, card: int) -> int:
        gpu = self._gpus[card]
        budget = gpu.free_bytes - self._reserves[gpu.name]
        return min(budget, self._inputs.ceilings.get(gpu.name, budget))

    def _spec(self, context: int, notices: list[str]) -> LoadSpec:
        inputs = self._inputs
        lora = inputs.request.lora.path if inputs.request.lora else None
        spec = unplaced_spec(
            self._options, inputs.model, inputs.machine.cpu, lora, context, notices
        )
        return replace(
            with_mtp(spec) if inputs.calibration.spec.mtp else spec,
            tensor_overrides=self._rules,
            projector=self._companions.projector,
            draft_model=self._companions.draft_model,
        )

    def _placed_spec(self, placement: Placement, context: int) -> LoadSpec:
        cards, main = placement.cards, self._choice.main
        return replace(
            self._spec(context, self._notices),
            devices=tuple(self._gpus[card].name for card in cards),
            gpu_layers=placement.layers,
            # The engine keeps a split exactly only if it is whole counts that sum to the layers.
            tensor_split=tuple(placement.counts[card] for card in cards),
            main_gpu=cards.index(main) if main in cards else 0,
            tensor_overrides=self._rules + rules_for(moved_by_name(placement, self._gpus)),
        )

    def _devices(self, placement: Placement, spec: LoadSpec) -> tuple[DevicePlan, ...]:
        machine = self._inputs.machine
        memory = self._ledger.memory(placement, spec.context_tokens, spec.repack)
        layers = dict(zip(spec.devices, map(int, spec.tensor_split), strict=True))
        gpus = (
            DevicePlan(
                name=gpu.name,
                description=gpu.description,
                free_bytes=gpu.free_bytes,
                reserve_bytes=min(self._reserves[gpu.name], gpu.free_bytes),
                use=memory.get(gpu.name, MemoryUse()),
                layers=layers.get(gpu.name, 0),
                compute_is_estimate=gpu.name in memory,
                scratch_bytes=(
                    self._ledger.scratch_bytes(gpu, spec.context_tokens)
                    if gpu.name in memory
                    else 0
                ),
            )
            for gpu in machine.gpus
        )
        ram = verdict.ram_plan(
            machine, memory, self._layer_count - placement.layers, bool(spec.devices)
        )
        return (*gpus, ram)
