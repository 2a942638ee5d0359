"""Finding what still holds code that has been replaced on disk."""

import gc
import itertools
import sys
import typing
import weakref
from collections.abc import Container, Iterable
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from prime_lsp.runtime.bridge import namespace

_SEARCHED_OBJECTS = 500


class _Sign:
    """It lives as long as the globals that it is put in, and so as any of their functions."""


def sign_of_life(module: ModuleType) -> "weakref.ref[_Sign]":
    vars(module)["__replaced__"] = sign = _Sign()
    return weakref.ref(sign)


def collect() -> None:
    """Free the old code that is held only by caches and by the last error."""
    for clear in getattr(typing, "_cleanups", ()):
        clear()
    for name in ("last_exc", "last_value", "last_traceback"):
        vars(sys).pop(name, None)
    gc.collect()


def holds_code(value: object, modules: Container[str]) -> bool:
    """Whether a function or a class of those modules is found within a short search."""
    queue, seen = [value], {id(value)}
    for item in queue:
        if issubclass(type(item), type | FunctionType):
            module = getattr(item, "__module__", None)
            if isinstance(module, str) and module in modules:
                return True
        with suppress(RuntimeError):  # A thread is changing it.
            for part in itertools.islice(_parts(item), 100):
                if id(part) not in seen and len(queue) < _SEARCHED_OBJECTS:
                    seen.add(id(part))
                    queue.append(part)
    return False


def _parts(item: Any) -> Iterable[object]:
    kind = type(item)
    if issubclass(kind, type):
        return [*item.__bases__]
    if kind is FunctionType:
        return [item.__closure__, item.__defaults__, item.__kwdefaults__]
    if issubclass(kind, ModuleType) or item is namespace():
        return []
    if kind in (list, tuple, set, frozenset, dict):
        return itertools.chain(item.values() if kind is dict else item)
    return [kind, *gc.get_referents(item)]
