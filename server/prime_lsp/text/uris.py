"""`file:` URIs as paths, for which `Path.as_uri` is the way back, and the form of a host."""

import re
from pathlib import Path
from urllib.parse import unquote

HOST_PATTERN = r"^([\w*.-]+|[0-9a-fA-F*.]*:[0-9a-fA-F*:.]*:[0-9a-fA-F*.]*)$"
"""A host's name or address, in which `*` stands for any text."""

_LOCAL = re.compile(r"file:(?://(?:localhost)?|(?!//))(/[^?#\0]*)(?:[?#].*)?", re.IGNORECASE)


def path_of(uri: str) -> Path | None:
    """None for anything but a local file, such as an untitled buffer."""
    name = file_name_of(uri)
    return None if name is None else Path(name)


def file_name_of(uri: str) -> str | None:
    """The same as a string, which is much quicker to make."""
    local = _LOCAL.fullmatch(uri)
    if local is None or "%00" in uri:
        return None
    return unquote(local[1], errors="surrogateescape")
