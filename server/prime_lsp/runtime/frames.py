"""pandas frames and series in a pickle.

pandas lets them share data until one is written, but a pickle keeps the sharing and forgets that
rule.
"""

import pickle
import sys
import weakref
from typing import Any

from prime_lsp.runtime.imports import classes

_COPY_ON_WRITE = "mode.copy_on_write"


def reduce_frame(frame: Any) -> Any:
    """`NotImplemented` for a subclass that is pickled in a way of its own."""
    match frame.__reduce_ex__(pickle.HIGHEST_PROTOCOL):
        case (make, arguments, state, None, None) if state is not None:
            return make, arguments, (state, _is_opted_in()), None, None, fill_frame
    return NotImplemented


def fill_frame(frame: Any, saved: tuple[object, bool]) -> None:
    """Stored snapshots name this function, so it may not move."""
    state, was_opted_in = saved
    pandas = _pandas()
    if was_opted_in and _major() == 2:
        pandas.set_option(_COPY_ON_WRITE, True)
    frame.__setstate__(state)
    kind = pandas.Series if isinstance(frame, pandas.Series) else pandas.DataFrame
    # While a shallow copy lives, a write to `frame` copies the data first.
    weakref.finalize(frame, id, kind(frame, copy=False))


def copies_on_write(value: object) -> bool:
    """Whether it is a frame or a series to which it is all the same if its data is shared."""
    kinds = classes("pandas", "DataFrame", "Series")
    return issubclass(type(value), kinds) and (_major() > 2 or _is_opted_in())


def _is_opted_in() -> bool:
    """In pandas 2 the rule is an option, which a new kernel would not have."""
    return _major() == 2 and _pandas().get_option(_COPY_ON_WRITE) is True


def _pandas() -> Any:
    return sys.modules["pandas"]


def _major() -> int:
    return int(_pandas().__version__.partition(".")[0])
