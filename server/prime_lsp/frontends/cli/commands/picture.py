"""Draw a picture in the terminal, as -p draws a cell's."""

import argparse
import json
import sys
from pathlib import Path

from prime_lsp.protocol.errors import PrimeError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="a PNG, JPEG, GIF or WebP file")
    parser.add_argument(
        "--cells",
        nargs=2,
        type=int,
        metavar=("COLUMNS", "ROWS"),
        help="print JSON instead: rows of the upper and lower colour of each character",
    )


def run(args: argparse.Namespace) -> None:
    from prime_lsp.frontends.pictures import inline, pixels

    picture = pixels.decode(Path(args.path).read_bytes())
    if picture is None:
        raise PrimeError(f"{args.path} cannot be read as PNG, JPEG, GIF or WebP, or is too large.")
    if args.cells:
        print(json.dumps(pixels.halves(picture, *args.cells), separators=(",", ":")))
    elif not (sys.stdout.isatty() and inline.draw(picture, sys.stdout)):
        raise PrimeError("Drawing a picture needs a terminal with graphics or 256 colours.")
