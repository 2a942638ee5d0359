"""`numpy.nan` itself through a pickle. It equals nothing, so `is`, `in` and dict keys need it."""

import importlib
import pickle
import sys
from typing import Any

from prime_lsp.runtime.pickling import VariablePickler

_NAN = "numpy.nan"


def pickler_of_nans(limit: float, memory: float) -> VariablePickler:
    """It costs a call for each object, so only a kernel that has imported NumPy pays."""
    nan = getattr(sys.modules.get("numpy"), "nan", None)
    return VariablePickler(limit, memory) if nan is None else _Pickler(limit, memory, nan)


class _Pickler(VariablePickler):
    def __init__(self, limit: float, memory: float, nan: float) -> None:
        super().__init__(limit, memory)
        self._nan = nan

    def persistent_id(self, value: object) -> str | None:
        return _NAN if value is self._nan else None


class Unpickler(pickle.Unpickler):
    def persistent_load(self, name: Any) -> object:
        return importlib.import_module("numpy").nan
