"""The session that an editor's next prompt continues."""

from contextlib import suppress
from urllib.parse import quote

from prime_lsp.client.daemon import DaemonClient
from prime_lsp.frontends.lsp.editor import Editor
from prime_lsp.protocol.base import SessionParams
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.agents import AGENT
from prime_lsp.settings.atomic import write_atomically
from prime_lsp.settings.paths import project_root


class ChosenSession:
    """One that has had only commands, such as `/permissions ask`, outlasts the server.

    The editor shows no sign of a restart, so the first prompt would run with the defaults.
    """

    def __init__(self, editor: Editor, daemon: DaemonClient) -> None:
        self.id: str | None = None
        self._daemon = daemon
        self._folder = editor.folders[0]
        name = quote(editor.client_name or "editor", safe="")[:80]
        self._file = daemon.paths.project_dir(project_root(self._folder)) / "chosen" / name

    def choose(self, session_id: str | None) -> None:
        if session_id is None:
            self._file.unlink(missing_ok=True)
        elif session_id != self.id:
            write_atomically(self._file, session_id.encode())
        self.id = session_id

    async def for_prompt(self) -> str | None:
        if self.id is None:
            with suppress(FileNotFoundError, PrimeError):  # None was chosen, or it is deleted.
                params = SessionParams(session_id=self._file.read_text())
                agent = await self._daemon.call(AGENT, params)
                has_run = agent.outcome or agent.state == "running"
                if not (has_run or agent.archived) and self._folder.samefile(agent.cwd):
                    self.id = agent.session_id
        return self.id
