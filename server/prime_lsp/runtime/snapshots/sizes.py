"""About how much memory a value holds, in a time that does not depend on its size."""

import gc
import itertools
import sys
import types
from collections import deque
from collections.abc import Iterable

from prime_lsp.runtime.bridge import namespace

_SAMPLE = 200
_MOST_VISITS = 30_000
_SHARED = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.FrameType)
_SELF_MEASURING = ("pandas", "pyarrow")
"""Packages whose `__sizeof__` counts all that an object refers to."""


def size_of(value: object) -> int:
    """In bytes. A sample stands for a long container, and code and modules count for nothing."""
    seen = {id(namespace())}
    pending = deque([(value, 1.0)])
    total, visits = 0.0, 0
    while pending:
        item, weight = pending.popleft()
        if id(item) in seen or issubclass(type(item), _SHARED):
            continue
        seen.add(id(item))
        total += weight * _own_size(item)
        if visits < _MOST_VISITS:
            parts, count = _parts(item)
            # Fewer at each level, so that nested containers do not use up the visits.
            sample = list(itertools.islice(parts, _SAMPLE if weight == 1 else _SAMPLE // 10))
            visits += len(sample)
            pending.extend((part, _weight(part, weight * count / len(sample))) for part in sample)
    return round(total)


def _weight(part: object, of_its_kind: float) -> float:
    """A much-shared object, such as a key that every row has, is there only once."""
    return 1 if of_its_kind > 1 and sys.getrefcount(part) > _SAMPLE else of_its_kind


def _own_size(item: object) -> int:
    try:
        size = sys.getsizeof(item)
        if _package(item) in ("numpy", "torch", "jaxlib"):
            return max(size, int(getattr(item, "nbytes", 0)))
        if _package(item) == "polars" and (measure := getattr(item, "estimated_size", None)):
            return int(measure())
    except Exception:  # noqa: BLE001 - measuring runs the value's own code
        return 0
    return size


def _parts(item: object) -> tuple[Iterable[object], int]:
    """What it refers to, spread evenly if that is cheap, and how many such parts there are."""
    if _package(item) in _SELF_MEASURING:
        return (), 0
    if type(item) is dict:
        pairs = list(itertools.islice(item.items(), _SAMPLE // 2))
        return itertools.chain.from_iterable(pairs), 2 * len(item)
    if type(item) is set or type(item) is frozenset:
        return list(itertools.islice(item, _SAMPLE)), len(item)
    parts = item if type(item) is list or type(item) is tuple else gc.get_referents(item)
    return parts[:: len(parts) // _SAMPLE + 1], len(parts)


def _package(item: object) -> str:
    return str(type(item).__module__).partition(".")[0]
