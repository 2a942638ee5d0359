"""Bytes as text and back, without loss: a BOM and bytes that are not UTF-8 survive."""

import codecs
import re
from collections.abc import Iterable

BOM = "\ufeff"

_SURROGATE = re.compile("[\ud800-\udfff]")


def decode(data: bytes) -> str | None:
    """None for a binary file."""
    if b"\0" in data:
        return None
    return data.decode("utf-8", "surrogateescape")


def is_utf8(data: bytes) -> bool:
    """Whether this is text in UTF-8, the one encoding that its bytes alone can vouch for."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return b"\0" not in data


def is_binary_or_utf16(data: bytes) -> bool:
    return b"\0" in data or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def lines_beyond_ascii(data: bytes) -> list[bytes]:
    """Whole lines, because in GBK and Shift-JIS a character's second byte can look like ASCII."""
    return [line for line in data.splitlines() if not line.isascii()]


def mixes_encodings(result: bytes, sources: Iterable[bytes]) -> bool:
    """Whether `result` has lines beyond ASCII both from a UTF-8 source and from another."""
    if is_utf8(result):
        return False
    utf8: set[bytes] = set()
    other: set[bytes] = set()
    for source in sources:
        (utf8 if is_utf8(source) else other).update(lines_beyond_ascii(source))
    lines = set(lines_beyond_ascii(result))
    return bool(lines & (utf8 - other) and lines & (other - utf8))


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def valid_unicode(text: str) -> str:
    """Decoded text made safe for JSON and screens: each byte that was not UTF-8 becomes U+FFFD.

    So does half a surrogate pair, which an editor that works in UTF-16 can hold.
    """
    try:
        return encode(text).decode("utf-8", "replace")
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text)
