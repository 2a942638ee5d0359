"""The kernel's state in a file, and back.

A snapshot is a zip archive of `index.json` and one pickle for each variable, so a variable that
cannot be saved or loaded costs no other. The larger pickles are beside it, in `pieces.py`'s files.
They are then pickled again as one series, which keeps the objects that they share. That is what
is loaded, as far as it can be.
Every variable is pickled every time, since nothing else shows all changes that are made in place.
"""

import importlib
import io
import itertools
import json
import linecache
import os
import pickle
import shutil
import sys
import types
import weakref
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from prime_lsp.runtime import frames, imports
from prime_lsp.runtime.bridge import namespace
from prime_lsp.runtime.pickling import Pickler, VariablePickler
from prime_lsp.runtime.snapshots import nans
from prime_lsp.runtime.snapshots.pieces import Joined, Pieces, folder_of
from prime_lsp.runtime.snapshots.views import views_among

VERSION = 2
_INDEX = "index.json"
_TOGETHER = "together.pickle"
_VARIABLES_AT_CAP = 8
"""A whole snapshot holds as much as this many of the largest variables."""
_LARGEST_MEMBER = 2**14
_MEMBERS_BYTES = 2**17
"""The archive is written anew each time, so its pickles are few and small."""
_SHARE_NOTHING = (str, bytes, types.ModuleType, imports.Reference)
_NEVER_CHANGED = (str, bytes, int, float, type(None), type, types.FunctionType, types.ModuleType)

provided: dict[str, Any] = {}
"""What the namespace of every kernel holds, and so no snapshot."""
_ABSENT = object()


def dumps(value: object) -> bytes:
    """`value` as bytes for another kernel. A file object at any depth is refused."""
    return Pickler().pickled(value)


def loads(data: bytes) -> Any:
    return pickle.loads(data)


def user_variables() -> dict[str, Any]:
    """The globals that cells have made or changed."""
    return {
        name: value
        for name, value in namespace().copy().items()
        if provided.get(name, _ABSENT) is not value
        and not (name.startswith("__") and name.endswith("__"))
        and name not in ("_", "_exit_code")
    }


class Limits(NamedTuple):
    """In bytes."""

    variable: float
    memory: float
    """A kernel that holds more is killed."""


@dataclass
class Surroundings:
    """The state outside the namespace. A snapshot holds only how it differs from the start."""

    cwd: str | None
    env: dict[str, str]
    path: list[str]

    @classmethod
    def now(cls) -> "Surroundings":
        try:
            cwd = os.getcwd()
        except FileNotFoundError:
            cwd = None
        return cls(cwd, dict(os.environ), [str(entry) for entry in sys.path])


@dataclass
class Index:
    version: int = VERSION
    python: str = sys.implementation.cache_tag
    cells: int = 0
    """How many cells had ended when the snapshot began."""
    overlapped: bool = False
    """Whether the next cell began before the snapshot ended."""
    home: str | None = None
    """The directory in which the kernel started."""
    cwd: str | None = None
    env: dict[str, str | None] = field(default_factory=dict)
    path: list[tuple[int, str]] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    """The member that holds each. Names for one object share a member."""
    pieces: dict[str, list[str]] = field(default_factory=dict)
    """For each member that is not in the archive, the files that make it up."""
    series: dict[str, list[str]] = field(default_factory=dict)
    """The same for the series, in its order. It ends with the members of the archive."""
    bytecode: list[str] = field(default_factory=list)
    """Members that only the same version of Python can load."""
    submodules: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    lost: dict[str, str] = field(default_factory=dict)
    """Why each variable that is missing could not be saved."""
    parted: list[str] = field(default_factory=list)
    """The variables with an array whose memory may be shared, and is loaded as a copy."""
    borrowed: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each variable that is a library's own list, dict or set, its module and name there."""


@dataclass
class Restored(Index):
    apart: list[str] = field(default_factory=list)
    """The variables that have copies of any object that they shared."""
    detached: list[str] = field(default_factory=list)
    """Those of `borrowed` that differ from what the library now has, and so stay copies."""


class _Saved(NamedTuple):
    values: dict[str, object]
    """By member."""
    arrays: dict[str, list[weakref.ref[Any]]]


class Unreadable(Exception):
    """The snapshot as a whole cannot be used. The message says why."""


def save(
    file: Path, start: Surroundings, cwd: str, cells: int, begun: Callable[[], int], limits: Limits
) -> Index:
    """`cells` have ended, and `begun` says how many have begun."""
    now = Surroundings.now()
    index = Index(
        cells=cells,
        home=start.cwd,
        cwd=cwd,
        env={k: now.env.get(k) for k in start.env | now.env if now.env.get(k) != start.env.get(k)},
        path=[(at, entry) for at, entry in enumerate(now.path) if entry not in start.path],
    )
    partial = file.with_suffix(".partial")
    pieces = Pieces(file)
    needed = pieces.found
    try:
        partial.touch(0o600)
        with zipfile.ZipFile(partial, "w") as archive:
            _save_series(archive, pieces, index, limits, _save_each(archive, pieces, index, limits))
            index.overlapped = begun() > cells
            archive.writestr(_INDEX, json.dumps(vars(index)))
        partial.replace(file)
        needed = frozenset(itertools.chain(*index.pieces.values(), *index.series.values()))
    finally:
        partial.unlink(missing_ok=True)
        pieces.keep_only(needed)
    return index


def set_aside(file: Path) -> None:
    """Keep a snapshot that cannot be used, in place of the last such one."""
    aside = file.with_name("unreadable.zip")
    shutil.rmtree(folder_of(aside), ignore_errors=True)
    for source, target in ((file, aside), (folder_of(file), folder_of(aside))):
        with suppress(FileNotFoundError):
            source.replace(target)


def _save_each(archive: zipfile.ZipFile, pieces: Pieces, index: Index, limits: Limits) -> _Saved:
    members: dict[int, str] = {}
    saved = _Saved({}, {})
    room_inside = _MEMBERS_BYTES
    variables = user_variables()
    for name, value in variables.items():
        if type(value) is types.ModuleType:
            continue
        own, stated = imports.origin_of(name, value), imports.stated_origin_of(name, value)
        if stated and not own and stated[0] != "sys" and type(value) in (list, dict, set):
            index.borrowed[name] = stated
        elif origin := own or stated:
            variables[name] = imports.Reference(name, *origin)
    for name, value in variables.items():
        if id(value) not in members:
            room = limits.variable * _VARIABLES_AT_CAP - pieces.size
            pickler = VariablePickler(min(limits.variable, room), limits.memory)
            try:
                parts = pickler.parts(value)
            except BaseException as error:  # noqa: BLE001 - pickling runs the value's own code
                index.lost[name] = _reason(error)
                continue
            member = members[id(value)] = f"{len(members)}.pickle"
            saved.values[member] = value
            saved.arrays[member] = pickler.arrays
            size = sum(map(len, parts))
            if size <= min(_LARGEST_MEMBER, room_inside):
                archive.writestr(member, b"".join(parts))
                room_inside -= size
            else:
                index.pieces[member] = pieces.write(parts)
            del parts  # Or two would be in memory at once.
            index.sources |= pickler.sources
            if pickler.has_bytecode:
                index.bytecode.append(member)
            if isinstance(value, types.ModuleType):
                prefix = f"{value.__name__}."
                index.submodules += [m for m in list(sys.modules) if m.startswith(prefix)]
        index.variables[name] = members[id(value)]
    return saved


def _save_series(
    archive: zipfile.ZipFile, pieces: Pieces, index: Index, limits: Limits, saved: _Saved
) -> None:
    """The small ones change most often, and go last so that the others' bytes stay the same."""
    shared = {member: v for member, v in saved.values.items() if not isinstance(v, _SHARE_NOTHING)}
    large = {member: shared.pop(member) for member in index.pieces if member in shared}
    # A view brings with it the array that it looks at, which may be another variable's.
    series = nans.pickler_of_nans(limits.variable * _VARIABLES_AT_CAP, limits.memory)
    # Held until the end, so that no `id` goes to another object.
    arrays = [(m, a) for m, held in saved.arrays.items() for r in held if (a := r()) is not None]
    with suppress(ValueError):  # A running cell has given one another shape meanwhile.
        series.reductions, index.parted = _views(index, saved.values, arrays)
    for member, value in (large | {_TOGETHER: shared}).items():
        try:
            parts = series.parts(value)
        except BaseException:  # noqa: BLE001 - a running cell may have changed it meanwhile
            return
        if value is shared:
            archive.writestr(_TOGETHER, b"".join(parts))
        else:
            index.series[member] = pieces.write(parts)
        del parts


def _views(
    index: Index, values: dict[str, object], arrays: list[tuple[str, Any]]
) -> tuple[dict[int, tuple[Any, ...]], list[str]]:
    """How to pickle views, and the variables that are parted all the same. `arrays` has members."""
    tables = {member for member, value in values.items() if frames.copies_on_write(value)}
    framed = {id(array) for member, array in arrays if member in tables}
    views = views_among((array for _, array in arrays), set(map(id, values.values())), framed)
    parted = {member for member, array in arrays if id(array) in views.parted} - tables
    return views.reductions, [name for name, member in index.variables.items() if member in parted]


def restore(file: Path) -> Restored:
    """Load what can be loaded. The result's `variables` and `lost` say how that went."""
    try:
        with zipfile.ZipFile(file) as archive:
            fields = json.loads(archive.read(_INDEX))
            if fields["version"] > VERSION:
                raise Unreadable(
                    f"its format is version {fields['version']}, from a newer prime-lsp"
                )
            index = Restored(**fields)
            _restore_surroundings(index)
            _restore_variables(archive, Pieces(file), index)
    except (OSError, zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise Unreadable(f"it is damaged ({_reason(error)})") from error
    return index


def _restore_surroundings(index: Index) -> None:
    for name, value in index.env.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    for position, entry in index.path:
        sys.path.insert(position, entry)
    # A session that has moved to another directory must not be led back to the old one.
    if index.cwd and index.home == os.getcwd():
        try:
            os.chdir(index.cwd)
        except OSError:
            index.lost["the working directory"] = f"{index.cwd} is gone"
    for cell, source in index.sources.items():
        linecache.cache[cell] = (len(source), None, source.splitlines(keepends=True), cell)


def _load_series(archive: zipfile.ZipFile, pieces: Pieces, index: Index) -> dict[str, Any]:
    """The members before the first that fails."""
    loaded: dict[str, Any] = {}

    def stored() -> Iterator[bytes]:
        yield from pieces.read(itertools.chain(*index.series.values()))
        yield archive.read(_TOGETHER)

    if index.python == sys.implementation.cache_tag or not index.bytecode:
        series = _unpickler(stored())
        with suppress(BaseException):  # Each of the rest is loaded alone, to find the one at fault.
            for member in index.series:
                loaded[member] = series.load()
            loaded |= series.load()
    return loaded


def _unpickler(pieces: Iterator[bytes]) -> pickle.Unpickler:
    return nans.Unpickler(io.BufferedReader(Joined(pieces)))


def _restore_variables(archive: zipfile.ZipFile, pieces: Pieces, index: Restored) -> None:
    together = _load_series(archive, pieces, index)
    loaded = dict(together)
    for name, member in list(index.variables.items()):
        try:
            if member in index.bytecode and index.python != sys.implementation.cache_tag:
                raise pickle.UnpicklingError("saved by another version of Python")
            if member not in loaded:
                names = index.pieces.get(member)
                stored = pieces.read(names) if names else iter([archive.read(member)])
                loaded[member] = _unpickler(stored).load()
            if name in index.borrowed:
                loaded[member] = _given_back(index, name, loaded[member])
            value = namespace()[name] = loaded[member]
            is_whole = member in together or isinstance(value, _NEVER_CHANGED)
            if not (is_whole or imports.stated_origin_of(name, value)):
                index.apart.append(name)
        except BaseException as error:  # noqa: BLE001 - loading runs the value's own code
            del index.variables[name]
            index.lost[name] = _reason(error)
    for module in index.submodules:
        # `import a.b` binds only `a`. Not every entry of `sys.modules` can be imported by name.
        with suppress(Exception):
            importlib.import_module(module)


def _given_back(index: Restored, name: str, saved: object) -> object:
    """The library's own container, unless taking it would lose what cells put in this one."""
    with suppress(Exception):  # The library has changed, or the items cannot be compared.
        if (own := imports.imported(name, *index.borrowed[name])) == saved:
            return own
    index.detached.append(name)
    return saved


def _reason(error: BaseException) -> str:
    return (str(error) or type(error).__name__).partition("\n")[0].partition(";")[0][:100]
