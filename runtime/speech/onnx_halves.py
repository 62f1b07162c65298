"""Splits a Piper model in two, so that its sound can be made a part at a time.

The model is VITS. Its first half turns phonemes into frames, and its decoder, which takes most of
the time and memory, turns frames into samples. The file is protobuf, and so little of it
matters here that we do without the `onnx` package.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_DECODER_FIRST_WEIGHT = b"dec.conv_pre.weight"
_SPEAKER_INPUT = b"sid"
# Field numbers of onnx.proto.
_MODEL_GRAPH = 7
_NODE, _INITIALIZER, _INPUT, _OUTPUT, _VALUE_INFO = 1, 5, 11, 12, 13
_NODE_INPUT, _NODE_OUTPUT, _NODE_NAME, _NODE_OPERATOR = 1, 2, 3, 4
# These hold graphs of their own, which may read any name.
_BRANCHING = (b"If", b"Loop", b"Scan")
_NAME_FIELDS = {_INITIALIZER: 8, _INPUT: 1, _OUTPUT: 1}
# A ValueInfoProto's type: a tensor of floats, of any shape.
_FLOAT_TENSOR = b"\x12\x04\x0a\x02\x08\x01"

Chunks = list[bytes | memoryview]


@dataclass(frozen=True)
class Halves:
    """Each is an ONNX model, in chunks that point into the file's bytes until they are joined."""

    encoder: Chunks
    decoder: Chunks
    # The first's output and the second's input.
    frames_name: str


@dataclass(frozen=True)
class _Field:
    number: int
    value: memoryview
    # With its tag and length.
    whole: memoryview


@dataclass(frozen=True)
class _Node:
    inputs: list[bytes]
    outputs: list[bytes]
    operator: bytes
    # The operator, its attributes and so on, still encoded.
    definition: bytes

    def encoded(self) -> bytes:
        names = (
            *(part for name in self.inputs for part in _wrap(_NODE_INPUT, [name])),
            *(part for name in self.outputs for part in _wrap(_NODE_OUTPUT, [name])),
        )
        return b"".join(_wrap(_NODE, [*names, self.definition]))


def split_at_decoder(model: bytes) -> Halves | None:
    """None if the model is not laid out as Piper exports it, or is damaged."""
    try:
        return _split(list(_fields(memoryview(model))))
    except (IndexError, ValueError, StopIteration):
        return None


def _split(model: list[_Field]) -> Halves | None:
    graph = list(_fields(next(x.value for x in model if x.number == _MODEL_GRAPH)))
    nodes = [_node(x) for x in graph if x.number == _NODE]
    named = [(x, _name(x)) for x in graph if x.number in _NAME_FIELDS]
    outputs = [(x, name) for x, name in named if x.number == _OUTPUT][:1]
    if not any(node.operator in _BRANCHING for node in nodes):
        nodes = list(_without_repeats(nodes, keep={name for _, name in outputs}))
    frames = next(x.inputs[0] for x in nodes if _DECODER_FIRST_WEIGHT in x.inputs[1:])

    # ONNX lists a node after those that it reads, so one pass each way finds both halves.
    encoder, downstream = [], {frames}
    for node in nodes:
        if downstream.isdisjoint(node.inputs):
            encoder.append(node)
        else:
            downstream.update(filter(None, node.outputs))
    decoder, decoder_needs = [], {name for _, name in outputs}
    for node in reversed(nodes):
        if frames not in node.outputs and not decoder_needs.isdisjoint(node.outputs):
            decoder.append(node)
            decoder_needs.update(filter(None, node.inputs))
    inputs = {name for x, name in named if x.number == _INPUT}
    if inputs & decoder_needs - {_SPEAKER_INPUT}:
        return None
    decoder_only = decoder_needs - inputs - {name for node in encoder for name in node.inputs}

    sources = [(x.whole, name) for x, name in named if x.number != _OUTPUT]
    common = [x.whole for x in graph if x.number not in (_NODE, _VALUE_INFO, *_NAME_FIELDS)]
    frames_info = [*_wrap(1, [frames]), _FLOAT_TENSOR]
    first: Chunks = [
        *(x.encoded() for x in encoder),
        *(whole for whole, name in sources if name not in decoder_only),
        *_wrap(_OUTPUT, frames_info),
    ]
    second: Chunks = [
        *(x.encoded() for x in reversed(decoder)),
        *(whole for whole, name in sources if name in decoder_needs),
        *_wrap(_INPUT, frames_info),
        *(x.whole for x, _ in outputs),
    ]
    header = [x.whole for x in model if x.number != _MODEL_GRAPH]
    return Halves(
        encoder=[*header, *_wrap(_MODEL_GRAPH, [*common, *first])],
        decoder=[*header, *_wrap(_MODEL_GRAPH, [*common, *second])],
        frames_name=frames.decode(),
    )


def _without_repeats(nodes: list[_Node], keep: set[bytes]) -> Iterator[_Node]:
    """Most nodes repeat an earlier one, and ONNX Runtime takes seconds to load them all."""
    firsts: dict[tuple[object, ...], _Node] = {}
    renamed: dict[bytes, bytes] = {}
    for node in nodes:
        node.inputs[:] = [renamed.get(name, name) for name in node.inputs]
        first = firsts.setdefault((node.definition, len(node.outputs), *node.inputs), node)
        is_needed = node.operator.startswith(b"Random") or not keep.isdisjoint(node.outputs)
        if first is node or is_needed or not all(first.outputs):
            yield node
        else:
            renamed.update(x for x in zip(node.outputs, first.outputs, strict=True) if x[0])


def _node(field: _Field) -> _Node:
    parts = list(_fields(field.value))
    inputs, outputs, operator = (
        [bytes(x.value) for x in parts if x.number == number]
        for number in (_NODE_INPUT, _NODE_OUTPUT, _NODE_OPERATOR)
    )
    definition = b"".join(x.whole for x in parts if x.number > _NODE_NAME)
    return _Node(inputs, outputs, b"".join(operator), definition)


def _name(field: _Field) -> bytes:
    wanted = _NAME_FIELDS[field.number]
    return next((bytes(x.value) for x in _fields(field.value) if x.number == wanted), b"")


def _fields(message: memoryview) -> Iterator[_Field]:
    end = 0
    while (start := end) < len(message):
        tag, position = _read_varint(message, start)
        match tag & 7:
            case 0:
                end = _read_varint(message, position)[1]
            case 2:
                length, position = _read_varint(message, position)
                end = position + length
            case 1 | 5 as wire_type:
                end = position + (8 if wire_type == 1 else 4)
            case _:
                raise ValueError("not protobuf")
        if tag < 8 or end > len(message):
            raise ValueError("not protobuf, or cut off")
        yield _Field(tag >> 3, message[position:end], message[start:end])


def _read_varint(message: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for index in range(10):
        byte = message[position + index]
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise ValueError("not protobuf")


def _wrap(number: int, chunks: Iterable[bytes | memoryview]) -> Chunks:
    content = list(chunks)
    head = bytearray([number << 3 | 2])
    length = sum(map(len, content))
    while length >= 0x80:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return [bytes([*head, length]), *content]
