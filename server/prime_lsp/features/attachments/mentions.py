"""`@file`, `@"a file"` and `@file:10-20` in a prompt."""

import itertools
import os
import re
from pathlib import Path
from typing import NamedTuple

_MENTION = re.compile(r'(?<![^\s(\[])@(?:"([^"\n\0]{1,4096})"|([^\s"\0]{1,4096}))')
_LINES = re.compile(r"(.+?)(?::|#L)([1-9]\d{0,8})(?:-L?([1-9]\d{0,8}))?")
_PUNCTUATION = ".,;:!?)]'`"
_SEARCHED_WORDS = 1000


class Mention(NamedTuple):
    path: Path
    lines: tuple[int, int] | None = None
    """The first and the last, from 1."""


def mentions(text: str, cwd: Path) -> list[Mention]:
    """Those that name something that exists. Any other `@word` is only a word."""
    words = itertools.islice(_MENTION.finditer(text), _SEARCHED_WORDS)
    found = (_named(word[1] or word[2], cwd) for word in words)
    return list(dict.fromkeys(filter(None, found)))


def _named(word: str, cwd: Path) -> Mention | None:
    bare = word.rstrip(_PUNCTUATION).removesuffix("'s").removesuffix("’s")
    if not bare:
        return None
    spellings: list[tuple[str, tuple[int, int] | None]] = [(word, None), (bare, None)]
    if part := _LINES.fullmatch(bare):
        first, last = sorted([int(part[2]), int(part[3] or part[2])])
        spellings.append((part[1], (first, last)))
    for name, lines in spellings:
        path = cwd / os.path.expanduser(name)
        if os.path.exists(path):
            return Mention(path, lines)
    return None
