"""The user's own words, which outlast a compaction whatever its summary says."""

import re

from prime_lsp.protocol.stored.messages import UserMessage
from prime_lsp.sessions.context import spoken
from prime_lsp.sessions.log import SessionLog
from prime_lsp.sessions.transcript import typed

_RULE = re.compile(
    r"\b(always|never|must|do not|don['’]t|from now on|going forward|whenever|every time|only"
    r"|avoid|prefer|remember|make sure|instead of|no longer|important|rules?)\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_LONGEST_WHOLE = 2_000
_LONGEST_SENTENCE = 500
_COST_OF_A_QUOTE = 10


def standing_instructions(log: SessionLog, up_to: str, room: int) -> list[str]:
    """The prompts of a branch, oldest first, in `room` characters.

    Those worded as rules have the first claim, then the opening task, then the newest. Of a long
    prompt, which is mostly pasted material, only the sentences worded as rules are taken.
    """
    prompts = [typed(m.content).strip() for m in spoken(log.ancestry(up_to, UserMessage))][::-1]
    quotes: list[str] = []
    for number, prompt in enumerate(prompts):
        if len(prompt) <= (_LONGEST_WHOLE if number else room // 2):
            quotes.append(prompt)
        else:
            sentences = (sentence.strip() for sentence in _SENTENCE_END.split(prompt))
            quotes += [s for s in sentences if len(s) <= _LONGEST_SENTENCE and _RULE.search(s)]
    # What is said twice stands where it was last said, since later words overrule earlier ones.
    places = {quote: place for place, quote in enumerate(quotes) if quote}
    chosen = []
    for quote in sorted(places, key=lambda q: (not _RULE.search(q), q != quotes[0], -places[q])):
        if (cost := len(quote) + _COST_OF_A_QUOTE) <= room:
            chosen.append(quote)
            room -= cost
    return sorted(chosen, key=places.__getitem__)
