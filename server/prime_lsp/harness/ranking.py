"""Which entries have most to do with a text."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from prime_lsp.harness.entry import HarnessEntry

_HEADING_WEIGHT = 3


def ranked(entries: Sequence[HarnessEntry], text: str) -> list[tuple[float, HarnessEntry]]:
    """The best first, then the newest. Rare words count most, and above all in a title."""
    wanted = _words(text)
    phrase = text.casefold().strip() if len(text) < 200 else ""
    matches = []
    for entry in entries:
        heading = f"{entry.id} {entry.title} {entry.description}"
        weights = dict.fromkeys(wanted & _words(entry.content), 1)
        weights |= dict.fromkeys(wanted & _words(heading), _HEADING_WEIGHT)
        # This finds a part of a word, and text in a script that has no spaces.
        if phrase and phrase in f"{heading} {entry.content}".casefold():
            weights[" "] = 1
        matches.append(weights)
    holders = Counter(word for weights in matches for word in weights)
    scores = (
        sum(weight * math.log(1 + len(entries) / holders[word]) for word, weight in weights.items())
        for weights in matches
    )
    return sorted(zip(scores, entries, strict=True), key=lambda row: (-row[0], -row[1].modified))


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") or word for word in re.findall(r"[^\W_]+", text.casefold())}
