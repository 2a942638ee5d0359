"""What an agent is given in order to reach the world. A turn needs no daemon besides these."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from prime_lsp.kernel.guard import Guard
from prime_lsp.kernel.host_calls import Host
from prime_lsp.kernel.kernel import Kernel
from prime_lsp.kernel.spec import KernelSpec
from prime_lsp.protocol.command import Command, P, R
from prime_lsp.protocol.public.models import ModelInfo, ModelRequest, Progress, Sender
from prime_lsp.protocol.stored.messages import AssistantMessage
from prime_lsp.settings.config import Config


class Model(Protocol):
    """The language models that are set up."""

    def configure(self, config: Config, env: Mapping[str, str]) -> None:
        """Use these settings and keys from now on."""

    async def resolve(self, name: str | None) -> ModelInfo:
        """Describe the model `PROVIDER/ID`, or the default one."""

    async def complete(
        self,
        request: ModelRequest,
        on_progress: Callable[[Progress], None] | None,
        sender: Sender | None,
    ) -> AssistantMessage:
        """The whole reply, after any retries."""


class KernelBackend(Protocol):
    def __call__(self, spec: KernelSpec, host: Host, guard: Guard) -> Kernel:
        """A kernel whose process starts at first use. `host` answers its cells' calls."""


class Workspace(Protocol):
    """The user's files and editors: it answers the commands for buffers, capture and worktrees."""

    async def call(self, command: Command[P, R], params: P) -> R: ...
    def notify(self, command: Command[P, Any], params: P) -> None: ...
