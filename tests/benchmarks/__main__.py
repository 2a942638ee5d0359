"""Print the figures as Markdown tables: `tests/run --benchmark [NAME ...]`."""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

import benchmarks


def main():
    found = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    for name in sys.argv[1:] or [name for name in found if not name.startswith("_")]:
        if measure := getattr(importlib.import_module(f"benchmarks.{name}"), "measure", None):
            print(f"\n### {name}\n\n| Figure | Measured | Target |\n|---|---|---|")
            with tempfile.TemporaryDirectory(prefix=".prime-bench-", dir=Path.home()) as folder:
                for figure in measure(Path(folder)):
                    print(figure.row(), flush=True)


main()
