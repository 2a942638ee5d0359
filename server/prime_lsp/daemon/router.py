"""Taking a command to whoever answers it. `app.py` has the table."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.protocol.base import Encoded
from prime_lsp.protocol.command import Command, P, R
from prime_lsp.protocol.errors import PrimeError


class Router:
    def __init__(self, supervisor: Supervisor) -> None:
        self.commands: dict[str, Command[Any, Any]] = {}
        self._supervisor = supervisor
        self._handlers: dict[str, Callable[[Any, Caller], Awaitable[Any]]] = {}

    def in_daemon(
        self, command: Command[P, R], handler: Callable[[P, Caller], Awaitable[R | Encoded]]
    ) -> None:
        self.commands[command.name] = command
        self._handlers[command.name] = handler

    def in_worker(self, command: Command[Any, Any]) -> None:
        """The worker of the session that it names answers, which wakes that agent."""
        self.commands[command.name] = command

    def goes_to_worker(self, command: Command[Any, Any]) -> bool:
        return command.name not in self._handlers

    async def call(self, command: Command[P, R], params: P, caller: Caller) -> R:
        """Answer as if `caller` had sent it."""
        result = await self.answer(command, params, caller)
        if isinstance(result, Encoded):
            return command.result.model_validate_json(result.json)
        return result

    async def answer(self, command: Command[P, R], params: P, caller: Caller) -> R | Encoded:
        if handler := self._handlers.get(command.name):
            return cast("R | Encoded", await handler(params, caller))
        session_id = getattr(params, "session_id", None)
        if session_id is None:
            raise PrimeError(f"{command.name} needs a `sessionId`; send one.")
        return await self._supervisor.call(session_id, command, params)
