"""A model that gives a vector for each text."""

from collections.abc import Sequence

import llama_cpp.llama_cpp as llama
import numpy as np
from numpy.typing import NDArray

from runtime.native.batch import Batch, Chunk
from runtime.native.context import attach_thread_pools, new_context
from runtime.native.model import Model
from runtime.protocol import LoadSpec


class Embedder:
    def __init__(self, spec: LoadSpec) -> None:
        self.spec = spec
        self._model = Model(spec)
        self._handle = new_context(self._model, spec)
        attach_thread_pools(self._handle, spec)
        self._batch = Batch(spec.batch_tokens, spec.sequences, every_output=True)
        self._width = llama.llama_model_n_embd_out(self._model.handle)
        self.vocabulary = self._model.vocabulary

    def read(self, chunks: Sequence[Chunk]) -> list[NDArray[np.float32]]:
        """The vector of each chunk's text so far. A first chunk at position 0 begins new texts."""
        if not chunks[0].position and (memory := llama.llama_get_memory(self._handle)):
            llama.llama_memory_clear(memory, False)
        self._batch.fill(chunks)
        if status := llama.llama_decode(self._handle, self._batch.native):
            raise RuntimeError(f"Embedding failed with status {status}")
        vectors = (llama.llama_get_embeddings_seq(self._handle, x.sequence) for x in chunks)
        return [np.ctypeslib.as_array(vector, (self._width,)).copy() for vector in vectors]
