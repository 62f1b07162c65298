"""One engine's work on one model: what its types would be, and then the file."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from launcher.models.layout import ModelLayout, Tensor
from launcher.models.reading import read_layout
from launcher.new_files import creating
from launcher.progress import Progress
from launcher.quantising.types import FILE_TYPES, TYPE_IDS, needs_importance, type_name
from runtime.errors import EngineError, UsageError
from runtime.host.link import EngineLink
from runtime.protocol import (
    Compare,
    Comparison,
    Importance,
    MatchNames,
    MeasureImportance,
    Quantise,
    Reading,
    TensorTypes,
)

_PATTERN_DEADLINE_S = 3


class Quantiser:
    def __init__(
        self, engine: EngineLink, model: ModelLayout, threads: int, progress: Progress
    ) -> None:
        self._engine, self.model, self._threads, self._progress = engine, model, threads, progress

    @cached_property
    def convertible(self) -> list[str]:
        """Whatever its type, such a tensor changes for one of these two."""
        changed = {*self._changes("F16", False), *self._changes("F32", False)}
        if not changed:
            cause = f"{self.model.path.name} has no tensor that can be quantised."
            raise UsageError(cause, "Choose a model's file.")
        return [tensor.name for tensor in self.model.tensors if tensor.name in changed]

    @cached_property
    def multiplied(self) -> set[str]:
        """Those that a text can weigh. It does not run an MTP layer."""
        blocks = self.model.block_count - self.model.number("nextn_predict_layers")
        in_trunk = {x.name for x in self.model.tensors if x.block is not None and x.block < blocks}
        return in_trunk & {*self.convertible}

    def stock_types(self, mix: str, weighed: Collection[str]) -> dict[str, int]:
        changes, own = self._changes(mix, bool(weighed)), self._own_types
        types = {name: changes.get(name, own[name]) for name in self.convertible}
        # llama.cpp would give up on an MTP layer, which few matrices cover.
        unweighed = self.lacking_importance(types, {*weighed, *self.multiplied})
        return types | {x.name: TYPE_IDS["q3_k"] for x in unweighed if x.block is not None}

    def matching(self, pattern: str) -> list[str]:
        order = MatchNames(pattern, tuple(self._own_types))
        return self._engine.ask(order, list, _PATTERN_DEADLINE_S)

    def lacking_importance(self, types: Mapping[str, int], known: Collection[str]) -> list[Tensor]:
        return [
            tensor
            for tensor in self.model.tensors
            if tensor.name not in known
            and needs_importance(types.get(tensor.name, tensor.type_id), tensor)
        ]

    def measure_importance(self, reading: Reading) -> Importance:
        on_progress = partial(self._progress.stage, "Measuring which weights matter")
        return self._engine.work(MeasureImportance(self.model.path, reading), dict, on_progress)

    def write(self, path: Path, types: Mapping[str, int], mix: str, importance: Importance) -> None:
        wanted = retyped(self.model, types)
        with creating(path, wanted.size_bytes) as draft:
            order = Quantise(
                self.model.path, FILE_TYPES[mix], draft.absolute(), types, importance, self._threads
            )
            try:
                self._engine.work(order, TensorTypes, partial(self._progress.stage, "Quantising"))
            except BaseException:
                # Or it could write the draft anew after that has been removed.
                self._engine.child.kill()
                raise
            _check(read_layout(draft), wanted, FILE_TYPES[mix])

    def compare(self, path: Path, reading: Reading) -> Comparison:
        on_progress = partial(self._progress.stage, "Comparing it with its source")
        return self._engine.work(Compare(self.model.path, path, reading), Comparison, on_progress)

    @cached_property
    def _own_types(self) -> dict[str, int]:
        return {tensor.name: tensor.type_id for tensor in self.model.tensors}

    def _changes(self, mix: str, has_importance: bool) -> dict[str, int]:
        # Some mixes choose otherwise when there is a matrix, whatever it holds.
        importance = {"any": bytes(4)} if has_importance else {}
        order = Quantise(self.model.path, FILE_TYPES[mix], importance=importance)
        changed = self._engine.work(order, TensorTypes, lambda _: None).changed
        return {name: TYPE_IDS[new.lower()] for name, new in changed.items()}


def retyped(model: ModelLayout, types: Mapping[str, int]) -> ModelLayout:
    tensors = (Tensor.of(x.name, types.get(x.name, x.type_id), x.shape) for x in model.tensors)
    return replace(model, tensors=tuple(tensors))


def type_counts(model: ModelLayout) -> dict[str, int]:
    return dict(Counter(type_name(x.type_id) for x in model.tensors).most_common())


def _check(written: ModelLayout, wanted: ModelLayout, file_type: int) -> None:
    types = {tensor.name: tensor.type_id for tensor in written.tensors}
    wrong = [tensor.name for tensor in wanted.tensors if types.get(tensor.name) != tensor.type_id]
    if wrong or written.metadata.get("general.file_type") != file_type:
        raise EngineError(
            f"The engine did not write what was asked for {(wrong or ['the file type'])[0]}.",
            "Nothing has been kept. Please report this, with the model's name.",
        )
