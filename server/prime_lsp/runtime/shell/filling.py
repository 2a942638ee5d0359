"""Filling Python values into a shell line.

`{name}` is filled in where bash would expand `$name`, and is quoted so that it stays text. Every
other character of the line is the shell's.
"""

import ast
import builtins
import re
import shlex
from collections.abc import Container
from typing import Any, NamedTuple

_FIELD = re.compile(r"\{(?![\s{])([^{}]+)\}")
# What comes before the braces of `${x}`, `{{x}}`, and git's `@{u}` and `HEAD^{tree}`.
_NOT_OURS = re.compile(r"(?<=[$@{])|(?<=[\w}]\^)")
_ESCAPE = r"\\."
_F_STRING = r"""\bf'[^'"$`]*'"""  # As in `python -c "print(f'{i}')"`.
_INERT_IN_QUOTES = re.compile(
    rf"{_ESCAPE}|{_F_STRING}|\$\{{(?:[^{{}}]|\{{[^{{}}]*\}})*\}}", re.DOTALL
)
_INERT = re.compile(
    rf"{_INERT_IN_QUOTES.pattern}|\$'(?:{_ESCAPE}|[^'\\])*'|'[^']*'|(?<![^\s;&|(])#[^\n]*",
    re.DOTALL,
)


class Filled(NamedTuple):
    line: str
    left: list[str]
    """Fields that name a variable, and stand where nothing is filled in."""


def fill(line: str, names: dict[str, Any], provided: Container[str], *, quote: bool) -> Filled:
    """`provided` are the names that every cell has. Alone they make no field, as in `{exit}`."""

    def field_at(position: int) -> re.Match[str] | None:
        field = _FIELD.match(line, position)
        return field if field and _uses_variables(field[1], names, provided) else None

    pieces, left, position = [], [], 0
    closers: list[str] = []
    """What ends each quotation or substitution that is open, the innermost last."""
    while position < len(line):
        in_quotes = closers[-1:] == ['"']
        if inert := (_INERT_IN_QUOTES if in_quotes else _INERT).match(line, position):
            piece = source = inert[0]
            if source.startswith("'"):
                left += [found[0] for found in map(field_at, range(*inert.span())) if found]
        elif (field := field_at(position)) and _NOT_OURS.match(line, position):
            piece = source = field[0]
            left += [source] if line[position - 1] in "@^" else []
        elif field:
            source, value = field[0], eval(field[1], names)
            piece = _piece(value, closers, quote=quote, is_whole=source == line.strip())
        else:
            piece = source = "$(" if line.startswith("$(", position) else line[position]
            if closers[-1:] == [source]:
                closers.pop()
            elif source in ('"', "`"):
                closers.append(source)
            elif source == "$(" or (source == "(" and not in_quotes):
                closers.append(")")
        pieces.append(piece)
        position += len(source)
    return Filled("".join(pieces), list(dict.fromkeys(left)))


def _uses_variables(source: str, names: Container[str], provided: Container[str]) -> bool:
    """Whether this is Python that uses a variable and no unknown name. `a,b` is the shell's."""
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError):
        return False
    found = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    used = {node.id for node in found} - {n.id for n in found if isinstance(n.ctx, ast.Store)}
    return (
        not isinstance(tree, ast.Tuple)
        and any(name in names and name not in provided for name in used)
        and all(name in names or hasattr(builtins, name) for name in used)
    )


def _piece(value: object, closers: list[str], *, quote: bool, is_whole: bool) -> str:
    """The value as one word, or a list as several. A string that is the whole line is a command."""
    words = [str(item) for item in value] if isinstance(value, list | tuple) else [str(value)]
    if not quote or (is_whole and isinstance(value, str)):
        return " ".join(words)
    if closers[-1:] == ['"']:
        text = re.sub(r'[\\"$`]', r"\\\g<0>", " ".join(words))
    else:
        text = shlex.join(words)
    # bash takes one level of backslashes off what is between backticks before it parses that.
    for _ in range(closers.count("`")):
        text = re.sub(r"[\\$`]", r"\\\g<0>", text)
    return text
