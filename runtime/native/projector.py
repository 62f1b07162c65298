"""Turns images into what the model reads in place of tokens, through llama.cpp's mtmd."""

import ctypes
from collections.abc import Iterator
from ctypes import c_float, c_size_t
from dataclasses import dataclass
from typing import Any

import llama_cpp.llama_cpp as llama
import numpy as np
from numpy.typing import NDArray

from runtime.errors import BadRequest
from runtime.native import buffer_log, log_checks
from runtime.native.devices import device_handle
from runtime.native.library import mtmd_library
from runtime.native.model import Model, NativeRefusal
from runtime.native.paths import path_to_read
from runtime.protocol import CPU, ProjectorSpec

Vectors = NDArray[np.float32]

_NO_CACHE_ROOM = 1


@dataclass(frozen=True)
class Piece:
    """A whole image or a tile of one, which the model reads in one go."""

    tokens: int
    # Fewer than its tokens where the model places those in two dimensions.
    positions: int
    handle: Any


class Layout:
    """What stands in a prompt for an image: its pieces, and the tokens around them."""

    def __init__(self, projector: Any, size: tuple[int, int], pixels: bytes | None) -> None:
        mtmd = self._mtmd = mtmd_library()
        self._chunks = mtmd.mtmd_input_chunks_init()
        data = pixels and (ctypes.c_uint8 * len(pixels)).from_buffer_copy(pixels)
        bitmap = mtmd.mtmd_bitmap_init(*size, data)
        marker = mtmd.mtmd_default_marker()
        text = mtmd.mtmd_input_text(marker, len(marker), False, True)
        bitmaps = (ctypes.c_void_p * 1)(bitmap)
        failed = mtmd.mtmd_tokenize(projector, self._chunks, ctypes.byref(text), bitmaps, 1)
        mtmd.mtmd_bitmap_free(bitmap)
        if failed:
            raise BadRequest("images", f"the projector cannot take one of {size[0]} by {size[1]}.")
        self.parts = list(self._parts())
        self.pieces = [part for part in self.parts if isinstance(part, Piece)]

    def __del__(self) -> None:
        self._mtmd.mtmd_input_chunks_free(self._chunks)

    def _parts(self) -> Iterator[list[int] | Piece]:
        mtmd = self._mtmd
        for index in range(mtmd.mtmd_input_chunks_size(self._chunks)):
            chunk = mtmd.mtmd_input_chunks_get(self._chunks, index)
            count = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
            if mtmd.mtmd_input_chunk_get_type(chunk) == mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                yield mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(c_size_t()))[:count]
            else:
                yield Piece(count, mtmd.mtmd_input_chunk_get_n_pos(chunk), chunk)


class Projector:
    def __init__(self, model: Model, spec: ProjectorSpec, threads: int) -> None:
        mtmd = self._mtmd = mtmd_library()
        parameters = mtmd.mtmd_context_params_default()
        parameters.use_gpu = spec.device != CPU
        parameters.device = None if spec.device == CPU else device_handle(spec.device)
        parameters.print_timings = False
        parameters.n_threads = threads
        parameters.image_min_tokens = spec.least_tokens or -1
        parameters.image_max_tokens = spec.most_tokens or -1
        logged = buffer_log.from_now_on()
        self._handle = mtmd.mtmd_init_from_file(path_to_read(spec.path), model.handle, parameters)
        if not self._handle:
            raise NativeRefusal
        log_checks.check_projector(logged(), mtmd.mtmd_support_vision(self._handle))
        self._width = llama.llama_model_n_embd_inp(model.handle)
        self.longest_side = spec.longest_side
        self.needs_whole_pieces: bool = mtmd.mtmd_decode_use_non_causal(self._handle, None)

    def free(self) -> None:
        self._mtmd.mtmd_free(self._handle)

    def lay_out(self, size: tuple[int, int]) -> Layout:
        """Any thread may ask. It costs next to nothing, since there are no pixels."""
        return Layout(self._handle, size, None)

    def encode(self, size: tuple[int, int], pixels: bytes) -> Iterator[Vectors]:
        """One array for each piece. Only one thread may encode."""
        layout = Layout(self._handle, size, pixels)
        for piece in layout.pieces:
            if self._mtmd.mtmd_encode_chunk(self._handle, piece.handle):
                raise RuntimeError("The projector failed to encode an image")
            output = self._mtmd.mtmd_get_output_embd(self._handle)
            yield np.ctypeslib.as_array(output, (piece.tokens * self._width,)).copy()

    def show(
        self, context: Any, piece: Piece, vectors: Vectors, sequence: int, position: int
    ) -> bool:
        """False if the cache ran out of room, which may leave a part of the piece in it."""
        status = self._mtmd.mtmd_helper_decode_image_chunk(
            self._handle,
            context,
            piece.handle,
            vectors.ctypes.data_as(ctypes.POINTER(c_float)),
            position,
            sequence,
            llama.llama_n_batch(context),
            ctypes.byref(llama.llama_pos()),
            self._mtmd.mtmd_helper_post_decode_callback(),
            None,
        )
        if status not in (0, _NO_CACHE_ROOM):
            raise RuntimeError(f"Reading an image failed with status {status}")
        return bool(status == 0)
