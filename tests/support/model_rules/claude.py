"""Anthropic's rules about content, which hold behind a gateway too."""

import base64
import io

from support.model_rules.violation import Violation, require

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


def check_text(text):
    require(text.strip(), "blank text", "text content blocks must contain non-whitespace text")


def check_cache_marks(holders):
    """`holders` are all that may have a mark, in the order of the prefix."""
    marks = [holder["cache_control"] for holder in holders if "cache_control" in holder]
    require(len(marks) <= 4, "cache marks", "A maximum of 4 blocks with cache_control may be given")
    hours = [mark.get("ttl") == "1h" for mark in marks]
    in_order = hours == sorted(hours, reverse=True)
    require(in_order, "cache lifetimes", "a ttl='1h' block must not come after a ttl='5m' block")


def check_pictures(pictures):
    """Each is a media type and base64. The count is that for a window of 200,000 tokens."""
    require(len(pictures) <= 100, "picture count", "Too much media: over 100 images")
    longest = 8000 if len(pictures) <= 20 else 2000
    for media_type, data in pictures:
        require(len(data) <= 5 * 2**20, "picture bytes", "image exceeds 5 MB maximum")
        actual, size = _identify(data)
        require(actual == media_type, "picture type", f"image does not match {media_type}")
        message = f"At least one of the image dimensions exceed max allowed size: {longest} pixels"
        require(max(size) <= longest, "picture size", message)


def _identify(data):
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(data)), formats=_FORMATS) as picture:
            return picture.get_format_mimetype(), picture.size
    except (OSError, ValueError):
        raise Violation("picture type", "Could not process image") from None
