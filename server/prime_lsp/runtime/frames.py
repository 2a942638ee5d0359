"""pandas frames and series in a pickle.

pandas lets them share data until one is written, but a pickle keeps the sharing and forgets that
rule.
"""

import pickle
import sys
import weakref
from typing import Any

_COPY_ON_WRITE = "mode.copy_on_write"


def reduce_frame(frame: Any) -> Any:
    """`NotImplemented` for a subclass that is pickled in a way of its own."""
    match frame.__reduce_ex__(pickle.HIGHEST_PROTOCOL):
        case (make, arguments, state, None, None) if state is not None:
            is_opted_in = _is_pandas_2() and _pandas().get_option(_COPY_ON_WRITE) is True
            return make, arguments, (state, is_opted_in), None, None, fill_frame
    return NotImplemented


def fill_frame(frame: Any, saved: tuple[object, bool]) -> None:
    """Stored snapshots name this function, so it may not move."""
    state, was_opted_in = saved
    pandas = _pandas()
    if was_opted_in and _is_pandas_2():
        pandas.set_option(_COPY_ON_WRITE, True)
    frame.__setstate__(state)
    kind = pandas.Series if isinstance(frame, pandas.Series) else pandas.DataFrame
    # While a shallow copy lives, a write to `frame` copies the data first.
    weakref.finalize(frame, id, kind(frame, copy=False))


def _pandas() -> Any:
    return sys.modules["pandas"]


def _is_pandas_2() -> bool:
    """There the rule is an option, which a new kernel would not have."""
    return bool(_pandas().__version__.startswith("2."))
