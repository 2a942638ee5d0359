"""Running a reply's cells, with the hooks around each."""

import time

import anyio

from prime_lsp.agent.agent import Agent
from prime_lsp.agent.cell_results import Cell, result_entry
from prime_lsp.protocol.base import timestamp
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.events import Entry
from prime_lsp.protocol.stored.messages import TOOL_NAME, CellStatus, ToolCall
from prime_lsp.sessions.transcript import cell_title


async def run_cells(agent: Agent, calls: list[ToolCall]) -> None:
    for position, call in enumerate(calls):
        cell = agent.cell = Cell(call)
        refusal = None
        try:
            if position and agent.inbox.user_is_steering:
                raise PrimeError("the user has sent a message; read it first.")
            await _run(agent, cell)
        except PrimeError as error:
            refusal = str(error)
        finally:
            agent.cell = None
            _log_result(agent, cell, refusal)


async def _run(agent: Agent, cell: Cell) -> None:
    title = cell_title(cell.code)
    agent.feed.begin(
        Entry(
            id=cell.entry_id,
            kind="toolResult",
            timestamp=timestamp(),
            status="running",
            code=cell.code,
            title=title,
        )
    )
    timeout = _time_limit(cell.call, agent.config.kernel.timeout_seconds)
    for prepare in agent.hooks.before_cell:
        await prepare(cell)
    try:
        if agent.turn.stop.is_set():
            return
        agent.turn.set_activity(title)
        started = time.monotonic()
        with anyio.CancelScope(shield=True):
            cell.outcome = await agent.kernel.execute(
                cell.code,
                timeout=timeout,
                stop=agent.turn.stop,
                on_output=lambda text: agent.feed.stream("text", text),
                entry_id=cell.entry_id,
                may_detach=True,
            )
        cell.duration_ms = round((time.monotonic() - started) * 1000)
    finally:
        with anyio.CancelScope(shield=True):
            for finish in agent.hooks.after_cell:
                try:
                    await finish(cell)
                except PrimeError as error:
                    cell.notes.append(str(error))


def _time_limit(call: ToolCall, default: float) -> float:
    """Refuses a call that is not a well-formed cell."""
    if call.defect:
        raise PrimeError(call.defect)
    if call.name != TOOL_NAME or not isinstance(call.arguments.get("code"), str):
        raise PrimeError(f"the only tool is `{TOOL_NAME}`, and it takes a string `code`.")
    try:
        seconds = float(call.arguments.get("timeout") or default)
    except (TypeError, ValueError):
        seconds = 0
    if not seconds > 0:
        raise PrimeError("`timeout` is a positive number of seconds, such as 600.")
    return seconds


def _log_result(agent: Agent, cell: Cell, refusal: str | None) -> None:
    status: CellStatus
    if cell.outcome:
        status, text = cell.outcome.status, cell.outcome.text
    elif refusal:
        status, text = "refused", f"Not run: {refusal}"
    else:
        status, text = "interrupted", "Not run: interrupted before it started."
    if cell.notes:
        text = "\n".join(filter(None, [text.rstrip("\n"), *cell.notes]))
    agent.log.append(result_entry(cell, status, agent.shared.redact(text)))
