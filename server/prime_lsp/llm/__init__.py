"""Reaching models: one adapter for each wire API, retries and cost."""

import sys

# httpx imports its own command line, and with it rich and click, whenever they are installed.
# That is most of its import time. It does without them if this import fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
