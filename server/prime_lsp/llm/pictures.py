"""Pictures in a form that Claude accepts. One that it rejects would fail every later request."""

import base64
import io
from functools import lru_cache

from prime_lsp.protocol.stored.messages import Image, Text

# Anthropic's limit once a request has more than 20. A picture must not change when the 21st comes.
_LONGEST_SIDE = 2000
_LARGEST_BASE64 = 5 * 2**20
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_UNREADABLE = Text(text="[An image is here, which could not be read.]")


def most_for_claude(window: int) -> int:
    """In one request."""
    return 600 if window > 200_000 else 100


def fit_for_claude(image: Image) -> Image | Text:
    return _fit(image.data, image.mime_type) or image


@lru_cache(maxsize=32)
def _fit(data: str, mime_type: str) -> Image | Text | None:
    """None if it fits as it is."""
    import PIL.Image
    from PIL.ImageOps import exif_transpose

    try:
        with PIL.Image.open(io.BytesIO(base64.b64decode(data)), formats=_FORMATS) as picture:
            small = max(picture.size) <= _LONGEST_SIDE and len(data) <= _LARGEST_BASE64
            if small and picture.get_format_mimetype() == mime_type:
                return None
            upright = exif_transpose(picture).convert("RGBA")
            upright.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            file = io.BytesIO()
            upright.save(file, "WEBP", quality=90, method=0)
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError):
        return _UNREADABLE
    return Image(data=base64.b64encode(file.getvalue()).decode(), mime_type="image/webp")
