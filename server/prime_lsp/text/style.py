"""A file's text apart from how it is stored, and the way back."""

from prime_lsp.text.decoding import BOM, valid_unicode
from prime_lsp.text.diff import hunks
from prime_lsp.text.lines import split_lines, usual_ending, with_ending


def plain(text: str) -> str:
    """What a reader sees: LF endings, no BOM, and U+FFFD for each byte that is not UTF-8."""
    return with_ending(valid_unicode(text).removeprefix(BOM), "\n")


def restyle(text: str, like: str) -> str:
    """Plain text, stored as `like` is. Lines that `like` also has keep their exact bytes."""
    seen = plain(like)
    if seen == like:
        return text
    stored = split_lines(like.removeprefix(BOM))
    lines, ending = split_lines(text), usual_ending(like)
    for span in reversed(hunks(split_lines(seen), lines)):
        changed = lines[span.new_start : span.new_end]
        stored[span.old_start : span.old_end] = [with_ending(line, ending) for line in changed]
    return (BOM if like.startswith(BOM) else "") + "".join(stored)
