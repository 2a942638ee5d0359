"""Telling a formatter's work from an edit, in any language, without running one."""

import re
from collections.abc import Sequence
from itertools import pairwise

_TOKEN = re.compile(r"""\w+|"[^"\n]*"|'[^'\n]*'|\S""")
_OPTIONAL = re.compile(r",(?=\s*\n\s*[)\]}])|;(?=\s*$)", re.MULTILINE)
_LOOKED_BACK = 5


def differ_only_in_layout(
    one: Sequence[str], start: int, end: int, other: Sequence[str], low: int, high: int
) -> bool:
    """Whether `one[start:end]` is `other[low:high]` but for spacing, wrapping and quotes."""
    mine, theirs = ([x for x in lines if x.strip()] for lines in (one[start:end], other[low:high]))
    is_wrapped = len(mine) != len(theirs)
    if _tokens(mine, is_wrapped) != _tokens(theirs, is_wrapped):
        return False
    above = one[max(start - _LOOKED_BACK, 0) : start], other[max(low - _LOOKED_BACK, 0) : low]
    return is_wrapped or _nesting(above[0], mine) == _nesting(above[1], theirs)


def _tokens(lines: Sequence[str], is_wrapped: bool) -> list[str]:
    """A long expression gets parentheses when it is wrapped."""
    tokens = _TOKEN.findall(_OPTIONAL.sub("", "".join(lines)))
    return [t.replace("'", '"') for t in tokens if not (is_wrapped and t in "()")]


def _nesting(above: Sequence[str], lines: Sequence[str]) -> list[int]:
    """For each line, whether it is indented more than the last, as much, or less."""
    texts = [*[line for line in above if line.strip()][-1:], *lines]
    depths = [len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip()) for line in texts]
    return [(later > earlier) - (later < earlier) for earlier, later in pairwise(depths)]
