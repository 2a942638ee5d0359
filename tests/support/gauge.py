"""What an installation holds, read again and again, to see whether it levels off."""

import json
import os
import statistics
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

_GROWS_WITH_THE_WORK = ("sessions", "changes", "reads", "projects", "roster", "private")
"""Each session's logs of entries, changes and reads, the history of refinements, and the indexes of
sessions and for search."""
_SLACK = {"KiB": 4096, "descriptors": 4, "threads": 4, "disk KiB": 1024, "files": 50}


def files_below(top):
    """Unlike `rglob`, it bears a folder that goes meanwhile."""
    return [Path(folder, name) for folder, _, names in os.walk(top) for name in names]


class Gauge:
    def __init__(self, home, record):
        """Each reading is also a line of the file `record`."""
        self.readings = []
        self._home = home
        self._record = record
        self._began = time.monotonic()

    def read(self, processes):
        """`processes` has a list for each kind."""
        reading = Counter()
        for kind, members in processes.items():
            for process in members:
                with suppress(psutil.Error):
                    reading[f"{kind}: KiB"] += process.memory_info().rss // 1024
                    reading[f"{kind}: descriptors"] += process.num_fds()
                    reading[f"{kind}: threads"] += process.num_threads()
        for path in files_below(self._home):
            is_reads = path.name == "reads-v1.jsonl"
            top = "reads" if is_reads else path.relative_to(self._home).parts[0]
            with suppress(FileNotFoundError):
                size = path.stat().st_size
                reading[f"{top}: disk KiB"] += size / 1024
                reading[f"{top}: files"] += size > 0  # A mark of pruning is empty, and stays.
        self.readings.append(reading)
        shown = {name: round(value) for name, value in sorted(reading.items())}
        with self._record.open("a") as file:
            print(json.dumps({"seconds": round(time.monotonic() - self._began)} | shown), file=file)

    def rising(self):
        """By how much each figure that should not has risen from the second quarter to the last."""
        size = len(self.readings) // 4
        quarters = self.readings[size : 2 * size], self.readings[-size:]
        rises = {}
        for name in {name for reading in self.readings for name in reading}:
            early, late = (statistics.median(each[name] for each in part) for part in quarters)
            rises[name] = late - early
        return {
            name: rise
            for name, rise in rises.items()
            if rise > _SLACK[name.rpartition(": ")[2]] and not name.startswith(_GROWS_WITH_THE_WORK)
        }
