"""The demo's project."""

import shlex
import sys
import tempfile
from pathlib import Path

TASK = "The test in this project fails. Find the cause, fix it, and run the test again."
CHECK = f"{shlex.quote(sys.executable)} -B -m unittest"

FILES = {
    "stats.py": '''\
def median(values):
    """The middle value, or the mean of the middle two."""
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
''',
    "test_stats.py": """\
import unittest

from stats import median


class MedianTest(unittest.TestCase):
    def test_odd_count(self):
        self.assertEqual(median([5, 1, 3]), 3)

    def test_even_count(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
""",
}


def create() -> Path:
    directory = Path(tempfile.mkdtemp(prefix="prime-demo-")).resolve()
    for name, text in FILES.items():
        (directory / name).write_text(text)
    return directory
