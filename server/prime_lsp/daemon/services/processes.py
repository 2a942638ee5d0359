"""The daemon's own processes: listing them, and ending them."""

import os

import anyio

from prime_lsp import __version__
from prime_lsp.daemon.service import Caller, Service
from prime_lsp.protocol.base import Nothing
from prime_lsp.protocol.command import handles
from prime_lsp.protocol.daemon import (
    HAND_OVER,
    RETIRE,
    SHUTDOWN,
    STATUS,
    TAKE_OVER,
    DaemonProcess,
    Leaving,
    Status,
)
from prime_lsp.protocol.environment import Environments


class ProcessesService(Service):
    @handles(STATUS)
    async def status(self, params: Nothing, caller: Caller) -> Status:
        daemon = DaemonProcess(pid=os.getpid(), version=__version__)
        return Status(daemon=daemon, workers=self.daemon.supervisor.processes())

    @handles(SHUTDOWN)
    async def shutdown(self, params: Leaving, caller: Caller) -> Nothing:
        """It never answers: the caller knows that all has ended when its connection closes."""
        self.daemon.leave(params)
        await anyio.sleep_forever()
        return Nothing()

    @handles(HAND_OVER)
    async def hand_over(self, params: Nothing, caller: Caller) -> Environments:
        return Environments(by_root=self.daemon.environments.by_root)

    @handles(TAKE_OVER)
    async def take_over(self, params: Environments, caller: Caller) -> Nothing:
        for root_id, environment in params.by_root.items():
            self.daemon.environments.offer(root_id, environment)
        return Nothing()

    @handles(RETIRE)
    async def retire(self, params: Nothing, caller: Caller) -> Nothing:
        if caller.worker_for:
            self.daemon.supervisor.retire(caller.worker_for)
        return Nothing()
