"""What the entries of a transcript look like, condensed and expanded."""

from pathlib import Path

from prime_lsp.frontends.tui.drawing import (
    ACCENT,
    BAD,
    GOOD,
    MUTED,
    WARNING,
    Line,
    behind,
    code,
    one_line,
    plain,
    prose,
    row,
)
from prime_lsp.frontends.tui.wording import count, dotted, short_path
from prime_lsp.protocol.public.events import Entry

_LIVE_OUTPUT_CHARS = 8000
_LIVE_LINES = 3
_PROMPT_LINES = 12
_COMMAND_LINES = 12

_STATUSES = {
    "running": ("● ", ACCENT, ""),
    "ok": ("✓ ", GOOD, ""),
    "error": ("✗ ", BAD, "failed"),
    "timeout": ("✗ ", BAD, "timed out"),
    "interrupted": ("■ ", WARNING, "stopped"),
    "refused": ("■ ", WARNING, "not run"),
}


def is_blank(entry: Entry) -> bool:
    """A reply that has said nothing, or only called a cell."""
    said = entry.text or entry.thinking or entry.status == "interrupted"
    return entry.kind == "assistant" and not said


def draw(entry: Entry, expanded: bool, gap: bool, cwd: Path, width: int) -> list[Line]:
    match entry.kind:
        case "user":
            lines = _prompt(entry, expanded, width)
        case "assistant":
            lines = behind("  ", _reply(entry, expanded, width - 2))
        case "toolResult":
            lines = _cell(entry, expanded, cwd, width)
        case "command":
            lines = _command(entry, expanded, width)
        case "aside":
            lines = _aside(entry, width)
        case "notice" if entry.status == "error":
            lines = behind("  ", plain(width - 2, entry.text, BAD), ("✗ ", BAD))
        case "notice":
            lines = behind(("│ ", MUTED), prose(width - 2, entry.text))
        case "message" if entry.from_user and expanded:
            lines = [*plain(width - 2, entry.title, "bold"), *prose(width - 2, entry.text)]
            lines = behind("  ", lines, ("> ", f"bold {ACCENT}"))
        case _:
            preview = "" if expanded else f" · {one_line(entry.text)}"
            lines = [row(width, (_arrow(expanded), ACCENT), entry.title, (preview, MUTED))]
            lines += behind("  ", prose(width - 2, entry.text)) if expanded else []
    return [[], *lines] if gap else lines


def _arrow(expanded: bool) -> str:
    return "▾ " if expanded else "▸ "


def _prompt(entry: Entry, expanded: bool, width: int) -> list[Line]:
    text = entry.text if expanded else entry.text[: (_PROMPT_LINES + 1) * width]
    lines = plain(width - 2, text, "bold")
    if not expanded and (len(lines) > _PROMPT_LINES or text != entry.text):
        rest = f"▸ {count(len(entry.text), 'character')} in all"
        lines[_PROMPT_LINES:] = [row(width - 2, (rest, MUTED))]
    if entry.attachments:
        lines += plain(width - 2, f"with {', '.join(entry.attachments)}", MUTED)
    return behind("  ", lines, ("> ", f"bold {ACCENT}"))


def _reply(entry: Entry, expanded: bool, width: int) -> list[Line]:
    lines = []
    if entry.thinking:
        busy = entry.status == "running" and not entry.text
        lines.append(row(width, (_arrow(expanded) + ("Thinking…" if busy else "Thoughts"), MUTED)))
        lines += behind("  ", plain(width - 2, entry.thinking, MUTED)) if expanded else []
    lines += prose(width, entry.text)
    if entry.status == "interrupted":
        lines.append(row(width, ("■ Stopped", WARNING)))
    return lines


def _outcome(entry: Entry) -> tuple[str, str, str]:
    """Its sign, the sign's colour, and words for an ending that is not success."""
    sign, colour, ending = _STATUSES[entry.status]
    failed = entry.status == "error" and entry.exit_code
    return sign, colour, f"exit {entry.exit_code}" if failed else ending


def _command(entry: Entry, expanded: bool, width: int) -> list[Line]:
    """The user ran it to read its output, so the end of that shows even when it is condensed."""
    sign, colour, ending = _outcome(entry)
    lines = [row(width, (sign, colour), (f"!{entry.code}", "bold"), right=(ending, colour))]
    output, inner = entry.text.rstrip(), width - 4
    if expanded:
        lines += behind(("  │ ", ACCENT), plain(inner, entry.code))
    shown = output if expanded else output[-_LIVE_OUTPUT_CHARS:]
    body = plain(inner, shown) if shown else []
    if not expanded and (len(body) > _COMMAND_LINES or shown != output):
        body = [row(inner, ("▸ earlier output", MUTED)), *body[-_COMMAND_LINES:]]
    return lines + behind("    ", body)


def _aside(entry: Entry, width: int) -> list[Line]:
    sign, colour, ending = _outcome(entry)
    lines = behind("    ", plain(width - 6, entry.title, "bold"), ("btw ", MUTED))
    lines += prose(width - 2, entry.text)
    if ending or not entry.text:
        lines.append(row(width - 2, (sign + (ending or "answering…"), colour)))
    return behind(("┆ ", ACCENT), lines)


def _cell(entry: Entry, expanded: bool, cwd: Path, width: int) -> list[Line]:
    sign, colour, ending = _outcome(entry)
    files, seconds = entry.files, (entry.duration_ms or 0) / 1000
    changed = len(files) + entry.more_files
    facts = dotted(
        ending,
        Path(files[0]).name if changed == 1 else count(changed, "file") * bool(files),
        count(len(entry.images), "image") * bool(entry.images),
        f"{seconds:.1f} s" * (seconds >= 1),
    )
    lines = [row(width, (sign, colour), entry.title or "Cell", right=(facts, MUTED))]
    running, inner = entry.status == "running", width - 4
    output = (entry.text[-_LIVE_OUTPUT_CHARS:] if running else entry.text).rstrip()
    if expanded:
        lines += behind(("  │ ", ACCENT), code(inner, entry.code))
        body = plain(inner, output) if output else []
        body += [row(inner, ("± ", ACCENT), short_path(Path(file), cwd)) for file in files]
        body += [row(inner, (f"  and {entry.more_files:,} more", MUTED))] * bool(entry.more_files)
        return lines + behind("    ", body)
    # After a failed command, the last line only gives its status.
    kept = _LIVE_LINES if running or entry.exit_code else 1 if entry.status == "error" else 0
    last = output.rsplit("\n", kept)[-kept:] if kept and output else []
    return lines + behind("    ", [row(inner, (line[:1000], MUTED)) for line in last])
