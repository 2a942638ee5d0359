"""Which variables and process settings each tree of agents runs with.

They hold secrets, so they stay in memory, and never pass from one project to another.
"""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.login_shell import login_environment
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.internal.environment import Environment, GivenServer
from prime_lsp.settings.paths import project_root

_RECONNECT_SECONDS = 2
"""After the daemon starts, how long the last one's clients get to come back."""
_IDENTITIES = (
    {
        *("AWS_PROFILE", "AWS_BEARER_TOKEN_BEDROCK"),
        *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    },
    {"AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"},
)
"""Each group names one account, so parts of it from two shells must not be mixed."""
_MOST_FOLDERS = 100


class SessionEnvironments:
    def __init__(self, index: SessionIndex, on_change: Callable[[str, Environment], None]) -> None:
        self.by_root: dict[str, Environment] = {}
        self._on_change = on_change
        self._index = index
        self._by_folder: dict[Path, Environment] = {}
        """Of the latest client that has each open, or that follows a session from there."""
        self._servers: dict[str, dict[str, GivenServer]] = {}
        """By root. They stay when another client's variables are taken."""
        self._used_at: dict[str, float] = {}
        self._settled_at = anyio.current_time() + _RECONNECT_SECONDS

    def client_connected(self, caller: Caller) -> None:
        for folder in caller.folders:
            self._by_folder.pop(folder, None)
            self._by_folder[folder] = caller.environment
        for folder in list(self._by_folder)[:-_MOST_FOLDERS]:
            del self._by_folder[folder]

    def offer(self, root_id: str, environment: Environment) -> None:
        """Take it unless the tree's own is known."""
        if environment.mcp_servers and root_id not in self._servers:
            self.give_servers(root_id, environment.mcp_servers)
        if self._own(root_id) is None:
            self._set(root_id, environment)

    def give_servers(self, root_id: str, servers: dict[str, GivenServer]) -> None:
        self._servers[root_id] = servers
        if known := self.by_root.get(root_id):
            self._set(root_id, known)

    async def forget(self, session_ids: Collection[str]) -> None:
        for session_id in session_ids:
            self._drop(session_id)

    def forget_unused(self, since: float) -> None:
        active = {info.root_id for info in self._index.active()}
        for root_id, used_at in list(self._used_at.items()):
            if root_id in active:
                self._used_at[root_id] = time.time()
            elif used_at < since:
                self._drop(root_id)

    @contextmanager
    def prompted(self, root_id: str, caller: Caller, sent_from: str | None) -> Iterator[None]:
        """The tree takes the caller's environment, unless the prompt is then refused.

        `sent_from` is the directory that the prompt names, as an editor does after a `:cd`.
        """
        folders = [caller.cwd, *caller.folders, *([caller.cwd / sent_from] if sent_from else [])]
        before = self.by_root.get(root_id)
        cwd = Path(self._index.get(root_id).cwd)
        if not any(_is_in_project(folder.resolve(), cwd) for folder in folders):
            yield
            return
        self._set(root_id, self._merged(root_id, caller.environment))
        merged = self.by_root[root_id]
        try:
            yield
        except PrimeError:
            if before and self.by_root.get(root_id) is merged:
                self._set(root_id, before)
            raise

    async def for_worker(self, root_id: str) -> Environment:
        """The tree's own, else that of a client in its project, else a login shell's."""
        while not (known := self._own(root_id) or self._of_project(root_id)):
            if anyio.current_time() > self._settled_at:
                login = await login_environment()
                known = self._own(root_id) or login
                break
            await anyio.sleep(0.05)
        self.by_root[root_id] = known = self._with_servers(root_id, known)
        self._used_at[root_id] = time.time()
        return known

    def _own(self, root_id: str) -> Environment | None:
        known = self.by_root.get(root_id)
        return None if known is None or known.from_login_shell else known

    def _of_project(self, root_id: str) -> Environment | None:
        cwd = Path(self._index.get(root_id).cwd)
        return self._by_folder.get(cwd) or self._by_folder.get(_project(cwd))

    def _merged(self, root_id: str, given: Environment) -> Environment:
        """Work under way keeps what it has: a steer from another shell must not alter its PATH."""
        known = self._own(root_id)
        if known is None:
            return given
        if any(agent.state == "running" for agent in self._index.subtree(root_id)):
            return known.model_copy(update={"env": _beside(known.env, given.env) | known.env})
        earlier = _beside(given.env, known.for_models)
        return Environment(env=given.env, earlier=earlier, process=given.process)

    def _with_servers(self, root_id: str, environment: Environment) -> Environment:
        return environment.model_copy(update={"mcp_servers": self._servers.get(root_id, {})})

    def _set(self, root_id: str, environment: Environment) -> None:
        environment = self._with_servers(root_id, environment)
        if environment != self.by_root.get(root_id):
            self._on_change(root_id, environment)
        self.by_root[root_id], self._used_at[root_id] = environment, time.time()

    def _drop(self, root_id: str) -> None:
        for held in (self.by_root, self._servers, self._used_at):
            held.pop(root_id, None)


def _is_in_project(folder: Path, cwd: Path) -> bool:
    """A folder above does not count: a shell there may still hold another project's variables."""
    if _project(folder) == _project(cwd):
        return True
    # Outside any repository, the project is the session's folder with all that is below it.
    in_repository = any((above / ".git").exists() for above in (folder, *folder.parents))
    holds_home = Path.home().resolve().is_relative_to(cwd)
    return folder.is_relative_to(cwd) and not in_repository and not holds_home


def _project(cwd: Path) -> Path:
    """A repository of dot files holds every project, and is not one."""
    root = project_root(cwd)
    return cwd if Path.home().resolve().is_relative_to(root) else root


def _beside(kept: dict[str, str], other: dict[str, str]) -> dict[str, str]:
    """Those of `other` that may be added to `kept`."""
    taken = set(kept).union(*(group for group in _IDENTITIES if not group.isdisjoint(kept)))
    return {name: value for name, value in other.items() if name not in taken}
