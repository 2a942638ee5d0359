"""Commands that read or copy a whole log. They wake no agent, and run off the daemon's loop."""

import itertools
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.environments import SessionEnvironments
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.subscriptions import Subscriptions
from prime_lsp.protocol.base import Done
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public import tree
from prime_lsp.protocol.public.agents import AgentInfo
from prime_lsp.protocol.public.chat import ChatResult
from prime_lsp.protocol.public.events import AgentEvent
from prime_lsp.protocol.public.tree import (
    Exported,
    ExportFileParams,
    ExportParams,
    ImportParams,
    Tree,
    TreeParams,
)
from prime_lsp.protocol.stored.messages import TOOL_NAME
from prime_lsp.sessions.importing import import_log
from prime_lsp.sessions.lines import damage_report
from prime_lsp.sessions.log import SessionLog
from prime_lsp.sessions.tree import tree_of
from prime_lsp.settings.config import Config
from prime_lsp.settings.errors import SettingsError
from prime_lsp.settings.loading import load_config
from prime_lsp.settings.paths import Paths


@dataclass(eq=False)
class LogsService:
    _paths: Paths
    _index: SessionIndex
    _subscriptions: Subscriptions
    _environments: SessionEnvironments

    async def show_tree(self, params: TreeParams, caller: Caller) -> Tree:
        session_id = self._index.get(params.session_id).session_id
        return await run_sync(lambda: tree_of(SessionLog.of(self._paths, session_id), params))

    async def export(self, params: ExportParams, caller: Caller) -> Exported:
        info = self._index.get(params.session_id)
        known = self._environments.by_root.get(info.root_id)
        subtree = self._index.subtree(info.session_id)

        def render() -> Exported:
            from prime_lsp.llm.providers.keys import session_secrets
            from prime_lsp.sessions.export import as_html, as_markdown

            # The log may be older than this release, or than the secret.
            config, env = Config(), (known or caller.environment).for_models
            with suppress(SettingsError):
                config = load_config(self._paths)
            secrets = session_secrets(self._paths, Path(info.cwd), lambda: config, lambda: env)
            if params.format == "atif":
                return self._as_atif(subtree, secrets.redact, params.picture_folder)
            log = SessionLog.of(self._paths, info.session_id)
            write = as_html if params.format == "html" else as_markdown
            return Exported(text=write(log, secrets.redact(info.name), secrets.redact))

        return await run_sync(render)

    def _as_atif(
        self, subtree: list[AgentInfo], redact: Callable[[str], str], picture_folder: str | None
    ) -> Exported:
        from prime_lsp.llm.adapters.tool import DESCRIPTION, PARAMETERS
        from prime_lsp.sessions.atif import AtifWriter

        writer = AtifWriter(
            lambda session_id: SessionLog.of(self._paths, session_id),
            lambda session_id: [info for info in subtree if info.parent_id == session_id],
            redact,
            {"name": TOOL_NAME, "description": DESCRIPTION, "parameters": PARAMETERS},
            picture_folder,
        )
        text = writer.write(subtree[0])
        return Exported(text=text, pictures=writer.pictures)

    async def export_file(self, params: ExportFileParams, caller: Caller) -> Done:
        info = self._index.get(params.session_id)
        folder = Path(info.cwd)
        path = folder / _path(params.path) if params.path else _unused(folder, info.session_id)
        request = ExportParams(session_id=info.session_id, format=tree.format_for(path.name))
        data = (await self.export(request, caller)).text.encode(errors="replace")
        try:
            with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
                file.write(data)
        except OSError as error:
            raise PrimeError(f"{path} was not written ({error.strerror}); name another.") from None
        return Done(reply=f"Exported to {path}.")

    async def copy(self, params: ImportParams, caller: Caller) -> ChatResult:
        cwd = caller.directory(params.cwd)
        source = cwd / _path(params.path)
        imported = await run_sync(import_log, source, self._paths, cwd)
        log = await run_sync(SessionLog.of, self._paths, imported.header.id)  # It saves the index.
        info = self._index.get(imported.header.id).model_copy(update={"usage": log.index.usage})
        self._index.put(info)
        self._environments.offer(info.session_id, caller.environment)
        self._subscriptions.publish(AgentEvent(session_id=info.session_id, agent=info))
        reply = f"Imported {imported.entries:,} entries. The session works in {info.cwd}."
        if imported.damaged:
            reply += f" {damage_report(imported.damaged, source)}"
        return ChatResult(session_id=info.session_id, reply=reply)


def _unused(folder: Path, session_id: str) -> Path:
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (folder / f"prime-{session_id[:8]}{ending}.html" for ending in endings)
    return next(path for path in paths if not os.path.lexists(path))


def _path(text: str) -> Path:
    """As it was typed, which may be in quotes."""
    if len(text) > 2 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]
    if "\0" in text:
        raise PrimeError("A path cannot hold a null character; give another.")
    return Path(os.path.expanduser(text))
