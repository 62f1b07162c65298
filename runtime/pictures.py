"""Image files, as a person who looks at them sees them."""

import io

from PIL import Image, ImageOps, UnidentifiedImageError

from runtime.protocol import MeasureImage, Unworkable

MAX_PIXELS = 64_000_000
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")
_TOO_LARGE = f"has more than {MAX_PIXELS // 1_000_000} million pixels"

Image.MAX_IMAGE_PIXELS = None


def decode(data: bytes, longest_side: int) -> Image.Image:
    """Upright, scaled down, and on white where it is transparent."""
    image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    bounds = (longest_side, longest_side)
    image.draft("RGB", bounds)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "I;16":
        # Converting would clip it to white.
        image = image.point(lambda value: value / 257)
    image = image.convert("RGBA")
    image.thumbnail(bounds, Image.Resampling.LANCZOS)
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def measure(job: MeasureImage) -> tuple[int, int] | Unworkable:
    try:
        return decode(job.data, job.longest_side).size
    except Image.DecompressionBombError:
        return Unworkable(_TOO_LARGE, refused=True)
    except UnidentifiedImageError:
        return Unworkable("is not a PNG, JPEG, WebP, GIF or BMP file", refused=True)
    except Exception as error:
        return Unworkable(f"is damaged ({error or type(error).__name__})", refused=True)
