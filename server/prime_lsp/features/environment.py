"""Saying when a session does not run with its own variables or process settings."""

from prime_lsp.agent.hooks import PromptDraft
from prime_lsp.features.base import Feature
from prime_lsp.protocol.internal.environment import ProcessSettings
from prime_lsp.protocol.stored.log import Queued, Record
from prime_lsp.protocol.stored.messages import Text
from prime_lsp.settings import process

_STAND_IN = (
    "prime-lsp was restarted, and this session's environment variables were lost. Cells have a "
    "login shell's until the user sends a prompt from this project, so its own variables and its "
    "virtual environment may be missing."
)
_RESTORED = "Cells have this project's environment variables again."
_RESTRICTED = (
    "The daemon was started with a lower priority or lower resource limits than yours, and cells "
    "have those. Run `prime-lsp shutdown` when no agent is working."
)


class EnvironmentTold(Record):
    custom_type = "prime.environment"
    from_login_shell: bool


class EnvironmentNotices(Feature):
    _warned = False

    async def accept_prompt(self, prompt: PromptDraft) -> None:
        wanted = self.agent.shared.environment.process
        if not self._warned and wanted.exceeds(ProcessSettings(**process.current())):
            self._warned = True
            self.agent.notify(_RESTRICTED)

    async def at_boundary(self) -> None:
        agent = self.agent
        told = agent.log.last(EnvironmentTold)
        is_stand_in = agent.shared.environment.from_login_shell
        if is_stand_in != bool(told and told.from_login_shell):
            text = Text(text=f"[Environment]\n{_STAND_IN if is_stand_in else _RESTORED}")
            agent.inbox.deliver_at_once(Queued(origin="prime.environment", content=[text]))
            agent.log.record(EnvironmentTold(from_login_shell=is_stand_in))
