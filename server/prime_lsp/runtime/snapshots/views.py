"""NumPy arrays that are views of others. A pickle would make each a copy."""

import sys
from collections.abc import Container, Iterable, Iterator
from functools import partial
from itertools import combinations, starmap
from typing import Any, NamedTuple

_MOST_COMPARED = 32
_MOST_WORK = 1000


class Views(NamedTuple):
    """Arrays by `id`."""

    reductions: dict[int, tuple[Any, ...]]
    """For each plain array that lies within a contiguous, writable one."""
    parted: set[int]
    """Those that may share memory, and will not once they are loaded."""


class _Placed(NamedTuple):
    """Addresses, in bytes."""

    array: Any
    bare: Any
    """Of the base class, since a subclass can refuse a function or mean something else by it."""
    first: int
    low: int
    high: int
    is_plain: bool
    can_own: bool


def views_among(arrays: Iterable[Any], variables: Container[int], framed: Container[int]) -> Views:
    """By `id`, the values of the `variables`, and the arrays of frames that copy on write."""
    distinct = {id(array): array for array in arrays}
    placed = sorted(filter(None, map(_placed, distinct.values())), key=_outermost_first)
    views = Views({}, set())
    for group in _overlapping(placed):
        joined, ids = dict(_joined(group)), [id(each.array) for each in group]
        views.reductions.update(joined)
        apart = [each.bare for each in group if id(each.array) not in joined]
        is_split = any(each.bare.flags.writeable for each in group) and _may_share(apart)
        if is_split or any(_borrows(each.bare, variables) for each in group):
            views.parted.update(ids)
        elif any(each in framed for each in ids):  # A loaded frame copies at its first write.
            views.parted.update(each for each in ids if each in variables)
    return views


def _overlapping(placed: list[_Placed]) -> Iterator[list[_Placed]]:
    group: list[_Placed] = []
    high = 0
    for each in placed:
        if group and each.low >= high:
            yield group
            group = []
        group.append(each)
        high = max(high, each.high)
    if group:
        yield group


def _joined(group: list[_Placed]) -> Iterator[tuple[int, tuple[Any, ...]]]:
    owner = None
    for each in group:
        array, kind = each.array, type(each.array)
        if each.is_plain and owner and each.high <= owner.high:
            layout = array.shape, array.dtype, owner.array, each.first - owner.low, array.strides
            yield id(array), (kind, layout, array.flags.writeable, None, None, kind.setflags)
        elif each.can_own:
            owner = each


def _may_share(arrays: list[Any]) -> bool:
    """Columns of one table lie between one another, and share nothing."""
    may_share = partial(sys.modules["numpy"].may_share_memory, max_work=_MOST_WORK)
    return len(arrays) > _MOST_COMPARED or any(starmap(may_share, combinations(arrays, 2)))


def _borrows(array: Any, variables: Container[int]) -> bool:
    """Whether its memory is that of a variable which is no array, such as a `bytearray`."""
    source = array
    while isinstance(source, sys.modules["numpy"].ndarray):
        source = source.base
    source = source.obj if isinstance(source, memoryview) else source
    return source is not None and not isinstance(source, bytes) and id(source) in variables


def _outermost_first(each: _Placed) -> tuple[int, int, bool]:
    return each.low, -each.high, not each.can_own


def _placed(array: Any) -> _Placed | None:
    ndarray = sys.modules["numpy"].ndarray
    bare = ndarray.view(array, ndarray)
    if not bare.size:
        return None
    first = bare.__array_interface__["data"][0]
    reaches = [(count - 1) * step for count, step in zip(bare.shape, bare.strides, strict=True)]
    low = first + sum(reach for reach in reaches if reach < 0)
    high = low + sum(map(abs, reaches)) + bare.itemsize
    is_plain = type(array) is ndarray and not bare.dtype.hasobject
    can_own = is_plain and bare.flags.forc and bare.flags.writeable
    return _Placed(array, bare, first, low, high, is_plain, can_own)
