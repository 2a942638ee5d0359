"""New sessions, prompts on their way to a worker, and slash commands."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from pydantic import ValidationError

from prime_lsp.daemon.caller import Caller
from prime_lsp.daemon.environments import SessionEnvironments
from prime_lsp.daemon.handlers.harness import HarnessService
from prime_lsp.daemon.handlers.mentions import MentionsService
from prime_lsp.daemon.router import Router
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.subscriptions import Subscriptions
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.features.mcp import prompt_list
from prime_lsp.kernel.sandbox.places import main_tree
from prime_lsp.protocol.base import Done, Model, Nothing
from prime_lsp.protocol.command import Command
from prime_lsp.protocol.errors import Disconnected, PrimeError
from prime_lsp.protocol.internal.daemon import (
    CHOOSE,
    GIVE_SERVERS,
    MCP_PROMPT,
    ChooseParams,
    GiveServersParams,
    McpPromptParams,
)
from prime_lsp.protocol.public import chat
from prime_lsp.protocol.public.agents import ARCHIVE, ArchiveParams
from prime_lsp.protocol.public.chat import (
    ChatParams,
    ChatResult,
    Choices,
    CompleteParams,
    Completion,
    Completions,
    NewParams,
    SideParams,
)
from prime_lsp.protocol.public.editor import PromptContext
from prime_lsp.protocol.public.events import AgentEvent
from prime_lsp.protocol.public.experiments import ExperimentParams
from prime_lsp.protocol.public.permissions import TrustParams
from prime_lsp.protocol.public.table import SLASH_COMMANDS
from prime_lsp.protocol.stored.log import Header, new_entry_id
from prime_lsp.sessions.log import SessionLog, new_session_id
from prime_lsp.settings.grants import forget_answers, grants_file
from prime_lsp.settings.loading import load_config
from prime_lsp.settings.paths import Paths, project_root
from prime_lsp.settings.trust import set_trusted

_SLASH = re.compile(r"/([A-Za-z][\w:-]*)(?:\s+(.*))?", re.DOTALL)
_ABOUT_EARLIER_WORK = re.compile(
    "abort|answer|archive|changes|clone|compact|experiment|export|fork|goto|jobs|keep|label|redo"
    "|retry|stop|tree|undo|usage"
)


@dataclass(eq=False)
class ChatService:
    _paths: Paths
    _index: SessionIndex
    _subscriptions: Subscriptions
    _supervisor: Supervisor
    _environments: SessionEnvironments
    _router: Router
    _harness: HarnessService
    _mentions: MentionsService

    async def new(self, params: NewParams, caller: Caller) -> ChatResult:
        async with self._new_session(
            new_session_id(), caller.directory(params.cwd), caller
        ) as session_id:
            await self._choose(session_id, params)
        return ChatResult(session_id=session_id)

    async def prompt(self, params: ChatParams, caller: Caller) -> ChatResult:
        cwd = self._directory(params, caller)
        if params.session_id is None and params.message_id:
            first_copy = _session_for(params, cwd)
            params.session_id = first_copy if self._paths.log(first_copy).exists() else None
        if shell := chat.SHELL_LINE.fullmatch(params.text.rstrip()):
            return await self._run_slash(chat.SHELL, shell[1], params, cwd, caller)
        served: tuple[str, str] | None = None
        if slash := _SLASH.fullmatch(params.text.rstrip()):
            name, rest = slash[1].lower(), slash[2] or ""
            command = SLASH_COMMANDS.get(name)
            if command is chat.PLAN and rest.lower() not in chat.PLAN_WORDS:
                params.text, params.plan = rest, True
            elif not self._harness.is_template(name, cwd, caller):
                if command:
                    return await self._run_slash(command, rest, params, cwd, caller)
                if not prompt_list.is_command(name):
                    raise PrimeError(
                        f"There is no command /{name}; see /help, or start with a space to send it."
                    )
                served = (name, rest)
        if not (params.text.strip() or params.session_id or params.context or params.goal):
            raise PrimeError("The prompt is empty; say what you want done.")
        params.message_id = params.message_id or new_entry_id()
        async with self._session(params, cwd, caller) as session_id:
            params.session_id = session_id
            if served:
                await self._attach_mcp_prompt(session_id, *served, params)
            with suppress(Disconnected):
                return await self._supervisor.call(session_id, chat.CHAT, params)
            return await self._supervisor.call(session_id, chat.CHAT, params)

    async def give_servers(self, params: GiveServersParams, caller: Caller) -> Nothing:
        self._environments.give_servers(self._index.get(params.session_id).root_id, params.servers)
        return await self._supervisor.call(params.session_id, GIVE_SERVERS, params)

    async def help(self, params: Nothing, caller: Caller) -> Done:
        rows = (
            f"- `{f'{item.text} {item.hint}'.strip()}` {item.detail}"
            for item in self._slash_commands(caller.cwd, caller)
        )
        return Done(reply="\n".join(rows))

    async def complete(self, params: CompleteParams, caller: Caller) -> Completions:
        cwd = self._directory(params, caller)
        if params.prefix.startswith("@"):
            return Completions(items=await self._mentions.complete(cwd, params.prefix))
        known = self._slash_commands(cwd, caller)
        return Completions(items=[c for c in known if c.text.startswith(params.prefix.lower())])

    async def trust(self, params: TrustParams, caller: Caller) -> Done:
        cwd = caller.directory(params.cwd)
        set_trusted(self._paths, cwd, params.trusted)
        if not params.trusted:
            forget_answers(grants_file(self._paths, main_tree(project_root(cwd))))
        state = "trusted" if params.trusted else "no longer trusted"
        return Done(reply=f"{project_root(cwd)} is {state}. New sessions follow that.")

    async def _attach_mcp_prompt(
        self, session_id: str, command: str, arguments: str, params: ChatParams
    ) -> None:
        """It is attached, so that an `@path` in a server's text is not taken for the user's."""
        asked = McpPromptParams(session_id=session_id, command=command, arguments=arguments)
        fetched = await self._supervisor.call(session_id, MCP_PROMPT, asked)
        params.context = params.context or PromptContext()
        params.context.texts[:0] = fetched.texts
        params.context.images += fetched.images
        params.text = f"Follow the attached prompt: {params.text}"

    def _directory(self, params: ChatParams | CompleteParams, caller: Caller) -> Path:
        if params.session_id is None:
            return caller.directory(params.cwd)
        return Path(self._index.get(params.session_id).cwd)

    @asynccontextmanager
    async def _session(self, params: ChatParams, cwd: Path, caller: Caller) -> AsyncIterator[str]:
        """The session that the prompt names, or a new one, with the caller attached."""
        if params.session_id is None:
            async with self._new_session(_session_for(params, cwd), cwd, caller) as session_id:
                yield session_id
        else:
            root_id = self._index.get(params.session_id).root_id
            self._supervisor.forget_crashes(root_id)
            self._subscriptions.attach(caller, params.session_id)
            with self._environments.prompted(root_id, caller, params.cwd):
                yield params.session_id

    @asynccontextmanager
    async def _new_session(self, session_id: str, cwd: Path, caller: Caller) -> AsyncIterator[str]:
        """A new session with the caller attached, which is archived if its first use is refused."""
        if os.fsencode(cwd).decode(errors="replace") != str(cwd):
            raise PrimeError(f"The path {os.fsencode(cwd)!r} is not UTF-8; rename the directory.")
        load_config(self._paths, cwd)
        header = Header(id=session_id, cwd=str(cwd))
        SessionLog.create(self._paths.log(header.id), header)
        self._environments.offer(header.id, caller.environment)
        self._subscriptions.attach(caller, header.id)
        self._subscriptions.publish(
            AgentEvent(session_id=header.id, agent=self._index.get(header.id))
        )
        try:
            yield header.id
        except PrimeError:
            # Left empty in the list, it would be the one that `--continue` takes.
            self._subscriptions.detach(caller, header.id)
            with suppress(PrimeError):
                await self._router.call(ARCHIVE, ArchiveParams(session_id=header.id), caller)
            raise

    async def _choose(
        self, session_id: str, choices: Choices, interactive: bool | None = None
    ) -> ChooseParams | None:
        """Apply the choices. Gives what takes them back, or None if there were none."""
        chosen = choices.model_dump(include=set(Choices.model_fields), exclude_none=True)
        if not chosen and interactive is None:
            return None
        params = ChooseParams(session_id=session_id, interactive=interactive, **chosen)
        if isinstance(choices, ChatParams) and interactive is not None:
            params.end_jobs = choices.end_jobs
        return await self._supervisor.call(session_id, CHOOSE, params)

    async def _run_slash(
        self, command: Command[Any, Any], rest: str, params: ChatParams, cwd: Path, caller: Caller
    ) -> ChatResult:
        slash, fields = command.slash, command.params.model_fields
        assert slash
        usage = PrimeError(f"Write it as `{f'/{slash.name} {slash.hint}'.strip()}`.")
        if rest and not slash.argument:
            raise usage
        values: dict[str, object] = {"session_id": params.session_id, "cwd": str(cwd)}
        if command.params is SideParams:
            values |= params.model_dump(include={"context", "python", "message_id"})
        if slash.flag:
            values[slash.flag] = True
        if slash.limit:
            values["limit"] = slash.limit
        if slash.argument and rest:
            values[slash.argument] = rest
        needs_session = "session_id" in fields and fields["session_id"].is_required()
        try:
            arguments = command.params.model_validate(
                values | {"session_id": ""} if needs_session else values
            )
        except ValidationError:
            raise usage from None
        if params.goal or params.autonomous:
            raise PrimeError(f"/{slash.name} takes no goal or gates; send those with a prompt.")
        is_scripted_start = not (params.session_id or params.interactive)
        if is_scripted_start and _ABOUT_EARLIER_WORK.fullmatch(slash.name):
            # An empty session would have nothing to show, and be the one that `--continue` takes.
            raise PrimeError(
                f"/{slash.name} acts on an earlier session; name one with --continue or --resume."
            )
        session_id = ""
        if needs_session or params.session_id:
            async with self._session(params, cwd, caller) as session_id:
                if needs_session:
                    arguments.session_id = session_id
                result = await self._call_as_chosen(command, arguments, params, session_id, caller)
        else:
            result = await self._router.call(command, arguments, caller)
        if not isinstance(result, ChatResult):
            reply = result.markdown()
            query = rest if slash.view in ("search", "refinements", "tree") else None
            if isinstance(arguments, ExperimentParams) and arguments.attempt is not None:
                query = str(arguments.attempt)
            return ChatResult(session_id=session_id, reply=reply, view=slash.view, query=query)
        if command is chat.NEW:
            await self._choose(result.session_id, params)
        return result

    async def _call_as_chosen(
        self,
        command: Command[Any, Any],
        arguments: Model,
        prompt: ChatParams,
        session_id: str,
        caller: Caller,
    ) -> Model:
        """The prompt's choices come first, since the command may start a turn under them."""
        interactive = prompt.interactive if self._router.goes_to_worker(command) else None
        before = await self._choose(session_id, prompt, interactive)
        try:
            return cast(Model, await self._router.call(command, arguments, caller))
        except PrimeError:
            if before:
                with suppress(PrimeError):
                    await self._supervisor.call(session_id, CHOOSE, before)
            raise

    def _slash_commands(self, cwd: Path, caller: Caller) -> list[Completion]:
        templates = self._harness.templates(cwd, caller)
        rows = {name: (t.hint, t.summary) for name, t in templates.items()}
        rows = prompt_list.commands(self._paths, cwd) | rows
        for name, command in SLASH_COMMANDS.items():
            assert command.slash
            if name not in rows:
                summary = command.summary.partition(". ")[0].rstrip(".") + "."
                rows[name] = (command.slash.hint, summary)
        return [
            Completion(kind="command", text=f"/{name}", hint=hint, detail=summary)
            for name, (hint, summary) in sorted(rows.items())
        ]


def _session_for(first: ChatParams, cwd: Path) -> str:
    return chat.first_session_id(first.message_id, cwd) if first.message_id else new_session_id()
