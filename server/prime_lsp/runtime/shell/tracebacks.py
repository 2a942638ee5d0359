"""Short, plain tracebacks that hold only the frames a cell's author can act on."""

import os
import re
import traceback
from pathlib import Path

import IPython

from prime_lsp.runtime.bridge import HostError

_MACHINERY = (f"{Path(__file__).parents[1]}{os.sep}", f"{Path(IPython.__file__).parent}{os.sep}")
_FIRST_FRAMES, _LAST_FRAMES = 3, 5
_LONGEST_LINE = 200


def describe(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error, lookup_lines=False)
    _shorten(report, only_cells=isinstance(error, HostError))
    text = "".join(report.format())
    text = re.sub(r"^prime_lsp\.runtime\.[\w.]+\.", "", text, flags=re.MULTILINE)
    if isinstance(error, RuntimeError) and "event loop" in str(error) and "running" in str(error):
        text += "Cells run in an event loop: write `await f()` at the top level.\n"
    if type(error).__name__ == "SynchronousOnlyOperation":
        text += "Cells run in an event loop: set os.environ['DJANGO_ALLOW_ASYNC_UNSAFE'] = '1'.\n"
    if isinstance(error, EOFError) and "reading a line" in str(error):
        text += "Cells have no keyboard. To ask the user something, end your turn.\n"
    return text


def where_stopped(error: BaseException) -> str:
    """The frames in which an interrupt found the cell."""
    frames = _Frames(traceback.extract_tb(error.__traceback__))
    return "".join(["Stopped at:\n", *_relevant(frames, only_cells=True).format()])


class _Frames(traceback.StackSummary):
    def format_frame_summary(self, frame_summary: traceback.FrameSummary, **_: object) -> str:
        frame = frame_summary
        if frame.lineno is None:
            return f"  {frame.name}\n"
        place = f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}\n'
        return place + (f"    {frame.line[:_LONGEST_LINE]}\n" if frame.line else "")


def _shorten(report: traceback.TracebackException, only_cells: bool) -> None:
    report.stack = _relevant(report.stack, only_cells)
    for linked in (report.__cause__, report.__context__, *(report.exceptions or ())):
        if linked is not None:
            _shorten(linked, only_cells)


def _relevant(stack: traceback.StackSummary, only_cells: bool) -> _Frames:
    frames = [
        frame
        for frame in stack
        if frame.filename.startswith("<cell")
        or not (only_cells or frame.filename.startswith(_MACHINERY))
    ]
    if (hidden := len(frames) - _FIRST_FRAMES - _LAST_FRAMES) > 1:
        gap = traceback.FrameSummary("", None, f"... {hidden} more frames ...", line="")
        frames[_FIRST_FRAMES:-_LAST_FRAMES] = [gap]
    return _Frames(frames)
