"""NumPy arrays that are views of others. A pickle would make each a copy."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class _Placed(NamedTuple):
    """Addresses, in bytes."""

    array: Any
    first: int
    low: int
    high: int
    can_own: bool


def views_among(arrays: Iterable[Any]) -> dict[int, tuple[Any, ...]]:
    """By `id`, a reduction of each array that lies within a contiguous, writable one of these."""
    plain = {id(array): array for array in arrays if array.size and not array.dtype.hasobject}
    found: dict[int, tuple[Any, ...]] = {}
    owner = None
    for each in sorted(map(_placed, plain.values()), key=_outermost_first):
        array, kind = each.array, type(each.array)
        if owner and each.high <= owner.high:
            layout = array.shape, array.dtype, owner.array, each.first - owner.low, array.strides
            found[id(array)] = kind, layout, array.flags.writeable, None, None, kind.setflags
        elif each.can_own:
            owner = each
    return found


def _outermost_first(each: _Placed) -> tuple[int, int, bool]:
    return each.low, -each.high, not each.can_own


def _placed(array: Any) -> _Placed:
    first = array.__array_interface__["data"][0]
    reaches = [(count - 1) * step for count, step in zip(array.shape, array.strides, strict=True)]
    low = first + sum(reach for reach in reaches if reach < 0)
    high = low + sum(map(abs, reaches)) + array.itemsize
    return _Placed(array, first, low, high, array.flags.forc and array.flags.writeable)
