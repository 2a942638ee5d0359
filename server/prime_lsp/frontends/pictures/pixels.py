"""Decoding a picture, and shrinking it to half blocks: two pixels to a character."""

import io
import warnings

from PIL import Image, ImageFilter, ImageOps
from rich.color import Color
from rich.console import Console
from rich.segment import Segment
from rich.style import Style

Rgb = tuple[int, int, int]

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_LONGEST_SIDE = 1600
_OVERSAMPLING = 4


def decode(data: bytes) -> Image.Image | None:
    """Upright, on white, and no larger than a screen needs. None if it cannot be read."""
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(data), formats=_FORMATS) as opened,
        ):
            if opened.width * opened.height > (Image.MAX_IMAGE_PIXELS or 0):
                return None
            opened.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            upright = ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")


def halves(picture: Image.Image, columns: int, rows: int) -> list[list[tuple[Rgb, Rgb]]]:
    """The upper and the lower colour of each character, within that many columns and rows."""
    scale = min(columns / picture.width, 2 * rows / picture.height, 1)
    width = max(round(picture.width * scale), 1)
    height = 2 * max(round(picture.height * scale / 2), 1)
    if scale < 1 / _OVERSAMPLING:
        larger = (width * _OVERSAMPLING, height * _OVERSAMPLING)
        picture = _with_thicker_lines(picture.resize(larger, Image.Resampling.BOX))
    data = picture.resize((width, height), Image.Resampling.BOX).tobytes()
    pixels = list(zip(data[::3], data[1::3], data[2::3], strict=True))
    lines = [pixels[start : start + width] for start in range(0, len(pixels), width)]
    return [list(zip(*lines[top : top + 2], strict=True)) for top in range(0, height, 2)]


def half_blocks(picture: Image.Image, columns: int, rows: int) -> list[list[Segment]]:
    return [
        [
            Segment("▀", Style(color=Color.from_rgb(*upper), bgcolor=Color.from_rgb(*lower)))
            for upper, lower in line
        ]
        for line in halves(picture, columns, rows)
    ]


def has_colours(console: Console) -> bool:
    """Whether it has enough of them for half blocks."""
    return console.color_system in ("256", "truecolor") and not console.no_color


def _with_thicker_lines(picture: Image.Image) -> Image.Image:
    """A plot's thin lines would fade into its background. A photograph is left as it is."""
    counts = picture.convert("L").histogram()
    background = counts.index(max(counts))
    if counts[background] < sum(counts) / 2:
        return picture
    return picture.filter(
        ImageFilter.MinFilter(3) if background > 127 else ImageFilter.MaxFilter(3)
    )
