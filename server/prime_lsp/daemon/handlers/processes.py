"""The daemon's own processes: listing them, and ending them."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import anyio

from prime_lsp import __version__
from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.environments import SessionEnvironments
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.protocol.base import Nothing
from prime_lsp.protocol.internal.daemon import DaemonProcess, Leaving, Status
from prime_lsp.protocol.internal.environment import Environments


@dataclass(eq=False)
class ProcessesService:
    _supervisor: Supervisor
    _environments: SessionEnvironments
    _leave: Callable[[Leaving], None]

    async def status(self, params: Nothing, caller: Caller) -> Status:
        daemon = DaemonProcess(pid=os.getpid(), version=__version__)
        return Status(daemon=daemon, workers=self._supervisor.processes())

    async def shutdown(self, params: Leaving, caller: Caller) -> Nothing:
        """It never answers: the caller knows that all has ended when its connection closes."""
        self._leave(params)
        await anyio.sleep_forever()
        return Nothing()

    async def hand_over(self, params: Nothing, caller: Caller) -> Environments:
        return Environments(by_root=self._environments.by_root)

    async def take_over(self, params: Environments, caller: Caller) -> Nothing:
        for root_id, environment in params.by_root.items():
            self._environments.offer(root_id, environment)
        return Nothing()

    async def retire(self, params: Nothing, caller: Caller) -> Nothing:
        if caller.worker_for:
            self._supervisor.retire(caller.worker_for)
        return Nothing()
