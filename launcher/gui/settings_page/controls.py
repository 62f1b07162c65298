"""One control for each choice, even where KoboldCpp spells it with several flags or a code."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from launcher.gui.settings_page.editors import (
    ChoiceEditor,
    Editor,
    PathsEditor,
    SwitchEditor,
    TextEditor,
    set_text,
)
from launcher.gui.settings_page.samplers_editor import SAMPLERS, SamplersEditor
from launcher.settings.as_words import holds_paths, value_text
from launcher.settings.kinds import Integer, Switch
from launcher.settings.option import Option, flags_of
from launcher.settings.options import admin, hardware, run, server, text
from launcher.settings.reading import Unset
from launcher.settings.values import Settings


@dataclass(frozen=True)
class _OneOf:
    title: str
    help: str
    # Where several are set, the last one counts.
    options: tuple[Option[Any], ...]


_ONE_OFS = {
    each.options[0]: each
    for each in (
        _OneOf(
            "Back end",
            "What runs the model. Automatic takes the best that this build has.",
            (hardware.CUDA, hardware.VULKAN, hardware.CPU_ONLY),
        ),
        _OneOf(
            "CPU instructions",
            "Change this only for the single executable on an old CPU. Failsafe is slow.",
            (hardware.NO_AVX2, hardware.FAILSAFE),
        ),
        _OneOf(
            "Window",
            "Whether a saved config opens this window when it is run.",
            (run.SHOW_WINDOW, run.SKIP_LAUNCHER),
        ),
    )
}
_TOGETHER = {x: each.options for x, each in _ONE_OFS.items()} | {
    admin.ROUTER: (admin.ROUTER, admin.AUTOSWAP)
}
# KoboldCpp's code for the waiting requests: 0 is none, 1 is ten, and any other is one too many.
_WAITING_FOR_ONE = 10


def options_with(option: Option[Any]) -> tuple[Option[Any], ...]:
    """All that share its control. The first stands for them."""
    return next((each for each in _TOGETHER.values() if option in each), (option,))


# What LM Studio and Ollama call them.
_OTHER_NAMES: dict[Option[Any], str] = {
    hardware.GPU_LAYERS: "GPU offload num_gpu VRAM",
    hardware.CACHE_TYPE: "K V cache quantization type",
    hardware.BATCH: "evaluation batch size num_batch",
    hardware.THREADS: "CPU thread pool size num_thread",
    hardware.MLOCK: "keep model in memory",
    hardware.CPU_EXPERT_LAYERS: "force MoE expert weights onto CPU",
    text.CONTEXT: "context length num_ctx",
}


def search_text(option: Option[Any]) -> str:
    words = [x.title for x in _ONE_OFS.values() if option in x.options]
    words.append(_OTHER_NAMES.get(option, ""))
    if option is text.REQUEST_DEFAULTS:
        words += [word for sampler in SAMPLERS for word in (sampler.key, sampler.name)]
    for each in options_with(option):
        words += [each.key, each.label, *each.flags, each.help, each.form_help, each.feature]
        words += [flag for old in each.old_keys for flag in flags_of(old)]
    return " ".join(words).lower()


def editor_for(option: Option[Any]) -> Editor:
    if option is hardware.CUDA:
        return _BackendEditor(_ONE_OFS[option])
    if option in _ONE_OFS:
        return _OneOfEditor(_ONE_OFS[option])
    own = {
        admin.ROUTER: _RouterEditor,
        server.QUEUE: _QueueEditor,
        text.REQUEST_DEFAULTS: SamplersEditor,
    }
    if option in own:
        return own[option](option)
    if option.named_values:
        return ChoiceEditor(option, option.named_values)
    if isinstance(option.kind, Switch):
        return SwitchEditor(option)
    return PathsEditor(option) if holds_paths(option) else TextEditor(option)


class _OneOfEditor(ChoiceEditor):
    def __init__(self, choice: _OneOf) -> None:
        self._choice = choice
        names: Mapping[object, str] = {None: "Automatic", **{x: x.label for x in choice.options}}
        super().__init__(choice.options[0], names)

    @property
    def title(self) -> str:
        return self._choice.title

    @property
    def help(self) -> str:
        return self._choice.help

    def values(self) -> dict[str, object]:
        return {x.key: x is self._box.value or Unset for x in self._choice.options}

    def show_settings(self, settings: Settings) -> None:
        chosen = (x for x in reversed(self._choice.options) if settings[x] not in (None, False))
        self._box.offer(self._names, next(chosen, None))


class _BackendEditor(_OneOfEditor):
    def __init__(self, choice: _OneOf) -> None:
        super().__init__(choice)
        # Such as "normal" and "mmq". Those that do something have fields of their own.
        self._other_words: tuple[str, ...] = ()
        self._numbers = self._line_edit("GPU numbers")
        self._numbers.setPlaceholderText("All its GPUs, or their numbers, such as 0")
        self._lines.addWidget(self._numbers)

    @property
    def expected(self) -> str:
        return hardware.VULKAN.kind.expected

    def values(self) -> dict[str, object]:
        values, option = super().values(), self._box.value
        if option in (hardware.CUDA, hardware.VULKAN):
            numbers = hardware.VULKAN.kind.parse(self._numbers.text()) or ()
            if option is hardware.CUDA:
                return values | {hardware.CUDA.key: (*self._other_words, *map(str, numbers))}
            return values | {hardware.VULKAN.key: numbers}
        return values

    def show_settings(self, settings: Settings) -> None:
        super().show_settings(settings)
        words, option = settings[hardware.CUDA] or (), self._box.value
        self._other_words = tuple(word for word in words if not word.isdigit())
        numbers = settings[hardware.VULKAN] or tuple(int(x) for x in words if x.isdigit())
        set_text(self._numbers, value_text(numbers))
        self._numbers.setVisible(option in (hardware.CUDA, hardware.VULKAN))


class _RouterEditor(SwitchEditor):
    def values(self) -> dict[str, object]:
        return {admin.ROUTER.key: self._value(), admin.AUTOSWAP.key: Unset}

    def show_settings(self, settings: Settings) -> None:
        self._show_value(settings[admin.ROUTER] or settings[admin.AUTOSWAP], chosen=True)


class _QueueEditor(TextEditor):
    def _value(self) -> object:
        if not (typed := self._field.text().strip()):
            return Unset
        waiting = Integer(0, Integer.maximum - 1).parse(typed)
        return waiting and waiting + 1

    def _show_value(self, value: object, chosen: bool) -> None:
        assert isinstance(value, int)
        super()._show_value(_WAITING_FOR_ONE if value == 1 else max(value - 1, 0), chosen)
