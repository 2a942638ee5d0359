"""Values as bytes, with the functions and classes that cells defined."""

import functools
import gc
import io
import linecache
import marshal
import math
import operator
import pickle
import sys
import types
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, BinaryIO

import cloudpickle

from prime_lsp.runtime.bridge import namespace
from prime_lsp.runtime.frames import reduce_frame
from prime_lsp.runtime.imports import classes, module_with

TOO_LARGE = "too large to save"

_ALWAYS_SPARE = 8 * 2**20
_METHODS = (types.MethodType, types.BuiltinMethodType)
_VIEWS_OF_MAPPINGS: dict[type, Callable[[Any], object]] = {
    types.MappingProxyType: types.MappingProxyType,
    **{
        type(view(mapping)): view
        for view in map(operator.methodcaller, ("keys", "values", "items"))
        for mapping in (dict[str, None](), OrderedDict[str, None]())
    },
}
"""What makes each kind. cloudpickle would make it of a copy, which follows no later change."""


class TooLarge(pickle.PicklingError):
    """The value passed the size that was allowed for it."""


class _CappedBuffer:
    def __init__(self, pickler: object, limit: float, memory: float) -> None:
        self._pickler = weakref.ref(pickler)
        self._limit = limit
        self._memory = memory
        self._spare: float | None = None
        self._size = 0
        self._parts: list[bytes] = []

    def write(self, data: Any, /) -> None:
        self._size += memoryview(data).nbytes
        if self._size > self._limit:
            raise TooLarge(TOO_LARGE)
        # The pickler's table of objects doubles when it grows, beside the old one.
        if (needed := self._size + 3 * sys.getsizeof(self._pickler())) > _ALWAYS_SPARE:
            self._spare = self._memory - _held() if self._spare is None else self._spare
            if needed > self._spare:
                raise TooLarge(f"{TOO_LARGE} within the memory limit")
        self._parts.append(bytes(data.raw() if isinstance(data, pickle.PickleBuffer) else data))

    def take(self) -> list[bytes]:
        parts, self._parts, self._size = self._parts, [], 0
        return parts


def _held() -> int:
    import psutil

    memory = psutil.Process().memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


class _LiveGlobals(dict[str, Any]):
    """Loads as the namespace of the kernel that loads it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return namespace, ()


def cached(function: Callable[..., Any], parameters: dict[str, Any]) -> object:
    """Stored snapshots name this function, as they do `namespace`, so neither may move."""
    return functools.lru_cache(**parameters)(function)


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Refuses files, whose copies would reopen, truncate or misrepresent the original."""

    def __init__(
        self, limit: float = math.inf, memory: float = math.inf, file: BinaryIO | None = None
    ) -> None:
        """`limit` is for each pickle, and `memory` for the process.

        With a `file`, `dump` writes there, with no limit and no copy in memory.
        """
        self._buffer = _CappedBuffer(self, limit, memory)
        self._frames = classes("pandas", "DataFrame", "Series")
        self._mapped = classes("numpy", "memmap")
        super().__init__(file or self._buffer)

    def pickled(self, value: object) -> bytes:
        return b"".join(self.parts(value))

    def parts(self, value: object) -> list[bytes]:
        """The pickle, with each large array or string as a part of its own.

        It refers to the objects in this pickler's earlier pickles, and does not repeat them.
        """
        self.dump(value)
        return self._buffer.take()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO):
            raise pickle.PicklingError("a file object cannot be saved; keep its path or its text")
        if isinstance(value, self._mapped) and getattr(value, "mode", None) in ("r+", "w+"):
            raise pickle.PicklingError("an array that writes to a file cannot be saved")
        if isinstance(value, functools._lru_cache_wrapper) and value.__module__ == "__main__":
            # By default it is saved as a name, which the next kernel does not have.
            return cached, (value.__wrapped__, value.cache_parameters())
        if type(value) in _METHODS and (module := module_with(value)):
            return getattr, (module, value.__name__)
        if issubclass(type(value), self._frames):
            return reduce_frame(value)
        return super().reducer_override(value)


class VariablePickler(Pickler):
    """For a snapshot, where a function must find its globals live and not carry copies of them."""

    def __init__(
        self, limit: float = math.inf, memory: float = math.inf, file: BinaryIO | None = None
    ) -> None:
        super().__init__(limit, memory, file)
        self.globals_ref[id(namespace())] = _LiveGlobals()
        self.has_bytecode = False
        self.sources: dict[str, str] = {}
        """The text of each cell that defined a function in the value."""
        self.reductions: dict[int, tuple[Any, ...]] = {}
        """By `id`, for objects that are not to be pickled in their own way."""
        self.arrays: list[weakref.ref[Any]] = []
        """The NumPy arrays in the value, at any depth. One that was made to be pickled is gone."""
        self._arrays = classes("numpy", "ndarray")
        self._cells: dict[int, types.CellType] = {}

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self.reductions:
            return self.reductions[id(value)]
        if issubclass(type(value), self._arrays):
            self.arrays.append(weakref.ref(value))
        if type(value) is memoryview:  # cloudpickle would make it `bytes`.
            raise pickle.PicklingError("a memoryview cannot be saved")
        if view := _VIEWS_OF_MAPPINGS.get(type(value)):
            return view, tuple(gc.get_referents(value))
        if isinstance(value, types.CodeType):
            # cloudpickle would drop the file name, by which a traceback finds the cell's text.
            self.has_bytecode = True
            return marshal.loads, (marshal.dumps(value),)
        reduced = super().reducer_override(value)
        by_value = isinstance(value, types.FunctionType) and reduced is not NotImplemented
        if by_value and value.__globals__ is namespace():
            _attributes, slots = reduced[2]
            slots["__globals__"] = {}
            cell = value.__code__.co_filename
            self.sources[cell] = "".join(linecache.getlines(cell))
        if by_value and value.__closure__:
            # cloudpickle gives each function new cells, which would split a shared `nonlocal`.
            make, (*arguments, empty), *rest = reduced
            cells = tuple(map(self._cells.setdefault, map(id, value.__closure__), empty))
            return make, (*arguments, cells), *rest
        return reduced
