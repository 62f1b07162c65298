"""Has a sandbox decode each image before the engine may."""

import asyncio
import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace

from runtime.errors import BadRequest
from runtime.host.sandbox import Sandbox
from runtime.protocol import Image, MeasureImage, Unworkable

# A chat sends its images again at every turn.
_KEPT_SIZES = 1024


class ImageChecks:
    def __init__(self) -> None:
        self._sandbox = Sandbox[tuple[int, int]]("runtime.chat")
        self._sizes: OrderedDict[tuple[bytes, int], tuple[int, int]] = OrderedDict()

    def close(self) -> None:
        self._sandbox.close()

    async def measured(self, images: Sequence[Image], longest_side: int) -> tuple[Image, ...]:
        if images and not longest_side:
            remedy = "Start Pannier with a vision model and its --mmproj."
            raise BadRequest("images", "cannot be seen by this model.", remedy)
        return tuple(
            [
                replace(image, size=await self._size(number, image.data, longest_side))
                for number, image in enumerate(images, 1)
            ]
        )

    async def _size(self, number: int, data: bytes, longest_side: int) -> tuple[int, int]:
        key = (hashlib.sha256(data).digest(), longest_side)
        if key in self._sizes:
            return self._sizes[key]
        size = await asyncio.to_thread(self._sandbox.run, MeasureImage(data, longest_side))
        if isinstance(size, Unworkable):
            problem = size.problem if size.refused else f"cannot be read: {size.problem}"
            raise BadRequest("images", f"number {number} {problem}.")
        self._sizes[key] = size
        if len(self._sizes) > _KEPT_SIZES:
            self._sizes.popitem(last=False)
        return size
