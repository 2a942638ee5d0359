"""The permission mode that holds for an agent, and the kernel that follows from it."""

from pathlib import Path
from typing import Literal, get_args

from prime_lsp.agent.feed import Feed
from prime_lsp.agent.shared import Relations, Shared
from prime_lsp.kernel.sandbox.policy import sandbox_problem
from prime_lsp.kernel.spec import KernelSpec
from prime_lsp.protocol.base import Permissions
from prime_lsp.protocol.stored.log import Record
from prime_lsp.sessions.log import SessionLog
from prime_lsp.settings.paths import project_root
from prime_lsp.supervision import seccomp
from prime_lsp.supervision.access import Grant

_NARROWEST_FIRST: tuple[Permissions, ...] = get_args(Permissions)


class ModeChosen(Record):
    custom_type = "prime.permissions"
    permissions: Permissions | None
    """Null: the config's."""


class PythonChosen(Record):
    custom_type = "prime.editor_python"
    path: str


def narrowest(*modes: Permissions | None) -> Permissions:
    return min(filter(None, modes), key=_NARROWEST_FIRST.index)


def chosen_in(log: SessionLog) -> Permissions | None:
    record = log.last(ModeChosen)
    return record.permissions if record else None


def effective_mode(
    chosen: Permissions | None, parent_id: str | None, shared: Shared, relations: Relations
) -> Permissions:
    """Never wider than the parent's. Where nothing can confine a cell, the user is asked."""
    if parent_id is None:
        mode = chosen or shared.config.permissions
    else:
        mode = narrowest(chosen, relations.mode_of(parent_id))
    return "ask" if mode != "full" and sandbox_problem() else mode


class Rights:
    def __init__(self, log: SessionLog, feed: Feed, shared: Shared, relations: Relations) -> None:
        self._log = log
        self._feed = feed
        self._shared = shared
        self._relations = relations
        self.chosen = chosen_in(log)
        self.editor_python = (log.last(PythonChosen) or PythonChosen(path="")).path
        self.brief: dict[Grant, Literal["cell", "turn"]] = {}
        """What the user has allowed this agent until the end of one of those."""

    @property
    def mode(self) -> Permissions:
        parent_id = self._log.header.parent_id
        return effective_mode(self.chosen, parent_id, self._shared, self._relations)

    def choose(self, mode: Permissions | None) -> None:
        if mode != self.chosen:
            self._log.record(ModeChosen(permissions=mode))
            self.chosen = mode
            self._feed.changed_now()

    def choose_python(self, path: str) -> None:
        if path != self.editor_python:
            self._log.record(PythonChosen(path=path))
            self.editor_python = path

    def kernel_spec(self) -> KernelSpec:
        shared, header = self._shared, self._log.header
        is_isolated = header.parent_id and shared.paths.worktree_owner(Path(header.cwd))
        return KernelSpec(
            session_id=header.id,
            cwd=Path(header.cwd),
            env=shared.kernel_env,
            permissions=self.mode,
            config=shared.config,
            paths=shared.paths,
            process=shared.environment.process,
            root_id=shared.root_id,
            # A supervisor applies a brief grant. Without one, only a new sandbox can.
            grants=shared.grants.union(self.brief) if seccomp.problem() else shared.grants,
            records_changes=True,
            editor_python=self.editor_python,
            origin=project_root(shared.root_cwd.resolve()) if is_isolated else None,
        )
