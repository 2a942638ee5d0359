"""Keeping the project's modules in a kernel as new as their files.

When one has changed, all are imported afresh, since any may hold parts of it. The names that
cells imported are bound again. What cannot be renewed is named to the model.
"""

import ast
import gc
import importlib
import itertools
import os
import site
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

from prime_lsp.runtime import interpreter, skills
from prime_lsp.runtime.bridge import namespace
from prime_lsp.runtime.snapshots.snapshot import user_variables

_MOST_NAMED = 8
_SEARCHED_OBJECTS = 500
"""Of each variable, in the search for old code."""
_ABSENT = object()

Origin = tuple[str, str | None]
"""A module, and the name in it unless the module itself is meant."""


class Reloader:
    """An import hook that notes the state of each module's file before it is loaded."""

    def __init__(self, workspace: str) -> None:
        self._workspace = f"{workspace}/"
        self._own: dict[str, tuple[str, object]] = {}
        # These two kinds cannot be imported twice.
        self._compiled: dict[str, tuple[str, object]] = {}
        self._libraries: dict[str, tuple[str, object]] = {}
        self._imports: dict[str, Origin] = {}
        self._star_imports: set[str] = set()
        self._unbound: dict[str, Origin] = {}
        """Variables that are waiting for their module to import again."""
        self._submodules: list[str] = []
        self._failure = ""
        self._sites = {folder: skills.stamp(folder) for folder in site.getsitepackages()}
        self._path_files = {f: skills.stamp(f) for folder in self._sites for f in _pth(folder)}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        finders = (f for f in later if hasattr(f, "find_spec") and not isinstance(f, skills.Finder))
        spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        if spec and spec.has_location and (file := spec.origin):
            top = name.partition(".")[0]
            if top not in sys.stdlib_module_names and top != "prime_lsp":
                kind = self._own if file.endswith(".py") else self._compiled
                kind = self._libraries if "-packages/" in file or _is_ours(file) else kind
                kind[name] = (file, skills.stamp(file))
                if kind is self._own and spec.cached:
                    _drop_if_older(spec.cached, file)
        return spec

    def before_cell(self, nodes: list[ast.AST]) -> None:
        self._follow_installs()
        if changed := _changed(self._own):
            self._forget(changed)
        if self._unbound:
            self._bind_again({node.id for node in nodes if isinstance(node, ast.Name)})
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and node.module:
                for alias in node.names:
                    self._imports[alias.asname or alias.name] = (node.module, alias.name)
                    self._star_imports |= {node.module} if alias.name == "*" else set()

    def _follow_installs(self) -> None:
        """An editable install adds a `.pth` file, which Python reads only when it starts."""
        moved = [folder for folder, was in self._sites.items() if skills.stamp(folder) != was]
        for folder in moved:
            self._sites[folder] = skills.stamp(folder)
            importlib.invalidate_caches()
            for file in _pth(folder):
                if self._path_files.get(file) != (now := skills.stamp(file)):
                    self._path_files[file] = now
                    for name in [name for name in sys.modules if name.startswith("__editable__")]:
                        del sys.modules[name]
                    site.addpackage(folder, os.path.basename(file), None)
        if changed := _changed(self._compiled | self._libraries if moved else self._compiled):
            for name in changed:
                self._compiled.pop(name, None)
                self._libraries.pop(name, None)
            names = _listed(sorted({name.partition(".")[0] for name in changed}))
            print(f"[Changed on disk, but the old code stays loaded until exit(): {names}.]")

    def _forget(self, changed: list[str]) -> None:
        old = {name: module for name in self._own if (module := sys.modules.get(name))}
        variables = user_variables()
        origins = {name: self._origin(name, value, old) for name, value in variables.items()}
        bound = {name: origin for name, origin in origins.items() if origin}
        stale = [n for n, value in variables.items() if n not in bound and _holds_code(value, old)]
        files = _listed(self._own[name][0].removeprefix(self._workspace) for name in changed)
        packages = tuple(f"{module}." for module, name in bound.values() if name is None)
        self._submodules += [name for name in old if name.startswith(packages)]
        self._unbound |= bound
        for name in bound:
            del namespace()[name]
        # A namespace package has no file, and holds its submodules all the same.
        for name in old:
            del sys.modules[name]
            parent, _, last = name.rpartition(".")
            if parent not in old and parent in sys.modules:
                vars(sys.modules[parent]).pop(last, None)
        self._own.clear()
        self._failure = ""
        importlib.invalidate_caches()
        kept = f" These hold the old code, so make them again: {_listed(stale)}." if stale else ""
        print(f"[{files} changed, so the project's modules are imported afresh.{kept}]")

    def _origin(self, name: str, value: object, old: dict[str, ModuleType]) -> Origin | None:
        if isinstance(value, ModuleType):
            holds_old = any(module.startswith(f"{value.__name__}.") for module in old)
            return (value.__name__, None) if value.__name__ in old or holds_old else None
        candidates = [self._imports.get(name), *((module, name) for module in self._star_imports)]
        if isinstance(value, type | FunctionType):
            candidates.append((value.__module__, value.__name__))
        for module, attribute in filter(None, candidates):
            if module in old and vars(old[module]).get(attribute or "", _ABSENT) is value:
                return module, attribute
        return None

    def _bind_again(self, used: set[str]) -> None:
        failures: dict[str, str] = {}
        for name, (module, attribute) in list(self._unbound.items()):
            try:
                if name not in namespace() and module not in failures:
                    found = importlib.import_module(module)
                    namespace()[name] = getattr(found, attribute) if attribute else found
            except (Exception, SystemExit) as error:  # noqa: BLE001 - the project's own code
                is_gone = module in sys.modules
                failures[f"{module}.{attribute}" if is_gone else module] = (
                    f"{type(error).__name__}: {error}"
                )
            if name in namespace():
                del self._unbound[name]
        failure = "; ".join(f"{what}: {why[:300]}" for what, why in failures.items())
        if failure and (failure != self._failure or used & self._unbound.keys()):
            print(f"[Undefined until this imports again: {_listed(self._unbound)}. {failure}]")
        self._failure = failure
        for module in list(self._submodules):
            if module.partition(".")[0] in sys.modules:
                self._submodules.remove(module)
                with suppress(Exception, SystemExit):  # Its first use says what is wrong.
                    importlib.import_module(module)


def _is_ours(file: str) -> bool:
    return bool(interpreter.overlay) and file.startswith(interpreter.overlay)


def _pth(folder: str) -> list[str]:
    with suppress(OSError):
        return [f"{folder}/{name}" for name in sorted(os.listdir(folder)) if name.endswith(".pth")]
    return []


def _changed(files: dict[str, tuple[str, object]]) -> list[str]:
    loaded = ((name, *known) for name, known in list(files.items()) if name in sys.modules)
    return [name for name, file, stamp in loaded if skills.stamp(file) != stamp]


def _drop_if_older(cached: str, source: str) -> None:
    """Python itself compares whole seconds."""
    with suppress(OSError):
        if os.stat(cached).st_mtime_ns < os.stat(source).st_ctime_ns:
            os.unlink(cached)


def _holds_code(value: object, modules: dict[str, ModuleType]) -> bool:
    """Whether a function or a class of those modules is found within a short search."""
    queue, seen = [value], {id(value)}
    for item in queue:
        inside: Iterable[Any]
        kind = type(item)
        if issubclass(kind, type | FunctionType):
            module = getattr(item, "__module__", None)
            if isinstance(module, str) and module in modules:
                return True
            inside = getattr(item, "__bases__", None) or getattr(item, "__closure__", None) or ()
        elif issubclass(kind, ModuleType) or item is namespace():
            continue
        elif kind in (list, tuple, set, frozenset, dict):
            inside = item.values() if isinstance(item, dict) else item  # type: ignore[assignment]
        else:
            inside = [kind, *gc.get_referents(item)]
        with suppress(RuntimeError):  # A thread is changing it.
            for part in itertools.islice(inside, 100):
                if id(part) not in seen and len(queue) < _SEARCHED_OBJECTS:
                    seen.add(id(part))
                    queue.append(part)
    return False


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return ", ".join(names[:_MOST_NAMED]) + more
