"""Noticing that a session has something to teach."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from prime_lsp.harness.failures import signature
from prime_lsp.protocol.public.harness import Trigger

_CELLS_TO_FIX = 5
"""Wait for the fix to a failure before refining, but not for the whole of a long turn."""

_CORRECTION = re.compile(
    r"""^\W*(no|nope|wrong|stop)(?:\s*[,.!:;—–]|\s+-\s|$)(?!\s*(thanks|thank\ you|that'?s\ all))
    | ^\W*(actually|no\ no|not\ (that|this|like\ that))\b
    | ^\W*(please\ )?(don'?t|do\ not|never(?!\ mind)|always|stop\ \w+ing)\b(?!\ (worry|forget))
    | \b(that|this)('s|\ is|\ was)\ (wrong|incorrect|not\ (right|correct|what|how))
    | \bnot\ what\ i\ (asked|meant|wanted|said)
    | \bi\ (already\ |just\ )?(told\ you|asked\ you|said)\b
    | \byou\ (forgot|missed|broke|ignored|keep|should(n'?t|\ not)?\ have|were\ supposed)\b
    | \b(from\ now\ on|we\ (never|don'?t|do\ not)\ use)\b""",
    re.IGNORECASE | re.VERBOSE,
)


def is_correction(prompt: str) -> bool:
    """Judged by its opening, in English. A wrong guess costs one request to the planner."""
    return bool(_CORRECTION.search(prompt[:400].replace("’", "'")))


@dataclass
class Occasion:
    trigger: Trigger
    evidence: list[str]
    cells_left: int = _CELLS_TO_FIX


@dataclass
class Signs:
    """Holds the first trigger until it is taken."""

    occasion: Occasion | None = None
    _failed: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def note(self, trigger: Trigger, *evidence: str) -> None:
        self.occasion = self.occasion or Occasion(trigger, [])
        self.occasion.evidence += (e for e in evidence if e not in self.occasion.evidence)

    def cell_ran(self, entry_id: str, failure: str | None) -> None:
        if self.occasion:
            self.occasion.cells_left -= 1
        if failure:
            cells = self._failed[signature(failure)]
            cells[:] = [*cells[-2:], entry_id]
            if len(cells) > 1:
                self.note("repeated_failure", *cells)

    @property
    def is_due(self) -> bool:
        return self.occasion is not None and self.occasion.cells_left <= 0

    def take(self) -> Occasion | None:
        occasion, self.occasion = self.occasion, None
        return occasion
