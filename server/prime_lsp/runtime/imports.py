"""Which variables are names that cells imported from modules."""

import ast
import importlib
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

Origin = tuple[str, str | None]
"""A module, and the name in it unless the module itself is meant."""

project_files: dict[str, tuple[str, object]] = {}
"""For each of the project's modules, its file and that file's stamp when it was loaded."""

_by_variable: dict[str, tuple[str, str]] = {}
_star_imports: set[str] = set()
_ABSENT = object()


def note(nodes: list[ast.AST]) -> None:
    """Take in the import statements of a cell."""
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module:
            for alias in node.names:
                if alias.name == "*":
                    _star_imports.add(node.module)
                else:
                    _by_variable[alias.asname or alias.name] = (node.module, alias.name)


def origin_of(variable: str, value: object) -> tuple[str, str] | None:
    """Where it was imported from, if it still is what that module of the project has."""
    candidates = _stated(variable)
    if issubclass(type(value), type | FunctionType):
        candidates.append((value.__module__, getattr(value, "__name__", "")))
    return _holder(value, (each for each in candidates if each[0] in project_files))


def stated_origin_of(variable: str, value: object) -> tuple[str, str] | None:
    """The same for a library too, if an import statement of a cell names it."""
    return _holder(value, (each for each in _stated(variable) if each[0] != "__main__"))


def module_with(method: Any) -> ModuleType | None:
    """For one such as `random.randint`, which a copy of its generator would part from `seed`."""
    module, name = type(method.__self__).__module__, getattr(method, "__name__", "")
    is_there = module not in ("builtins", "__main__") and _holder(method, [(module, name)])
    return sys.modules[module] if is_there else None


def classes(module: str, *names: str) -> tuple[type, ...]:
    """None, unless a cell has imported the module."""
    found = (getattr(sys.modules.get(module), name, None) for name in names)
    return tuple(kind for kind in found if isinstance(kind, type))


def _stated(variable: str) -> list[tuple[str, str]]:
    named = [_by_variable[variable]] if variable in _by_variable else []
    return [*named, *((module, variable) for module in list(_star_imports))]


def _holder(value: object, candidates: Iterable[tuple[str, str]]) -> tuple[str, str] | None:
    for module, name in candidates:
        if getattr(sys.modules.get(module), "__dict__", {}).get(name, _ABSENT) is value:
            return module, name
    return None


@dataclass
class Reference:
    """Stands for such a variable in a snapshot, so that it comes back from the present code."""

    variable: str
    module: str
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return imported, (self.variable, self.module, self.name)


def imported(variable: str, module: str, name: str) -> object:
    """Stored snapshots name this function, so it may not move."""
    _by_variable[variable] = (module, name)
    return getattr(importlib.import_module(module), name)
