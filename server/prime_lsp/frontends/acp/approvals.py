"""What waits for approval, as ACP's permission requests."""

from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from acp import Client, RequestError, schema
from prime_lsp.client.session import Prime, Session
from prime_lsp.frontends.acp import updates
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.agents import AgentInfo, Approval
from prime_lsp.protocol.public.permissions import Decision, choices

_KINDS: dict[Decision, schema.PermissionOptionKind] = {
    "once": "allow_once",
    "turn": "allow_always",
    "always": "allow_always",
    "refuse": "reject_once",
}


class Approvals:
    """Those of one ACP session, which stands for its subagents too."""

    def __init__(self, session_id: str, client: Client, daemon: Prime, tasks: TaskGroup) -> None:
        self._session_id = session_id
        self._client = client
        self._daemon = daemon
        self._tasks = tasks
        self._asked: dict[str, tuple[Approval, anyio.CancelScope]] = {}

    def follow(self, agent: AgentInfo) -> None:
        """Ask what is new, and withdraw a question that has been settled elsewhere."""
        if asked := self._asked.get(agent.session_id):
            if asked[0] == agent.approval:
                return
            self._asked.pop(agent.session_id)[1].cancel()
        if agent.approval:
            asked = self._asked[agent.session_id] = (agent.approval, anyio.CancelScope())
            self._tasks.start_soon(self._settle, agent, *asked)

    def forget(self) -> None:
        """Withdraw every question, so that it is asked again."""
        while self._asked:
            self._asked.popitem()[1][1].cancel()

    async def _settle(self, agent: AgentInfo, approval: Approval, scope: anyio.CancelScope) -> None:
        # Either another client has answered first, or this one has gone and another must.
        with scope, suppress(PrimeError, ConnectionError):
            choice = await self._ask(agent, approval)
            if choice is None:
                # What waits beside the turn outlasts this, and is refused below.
                await Session(self._daemon, self._session_id).abort()
            chosen = (decision for decision in choices(approval) if decision == choice)
            await Session(self._daemon, agent.session_id).approve(
                approval.id, next(chosen, "refuse")
            )

    async def _ask(self, agent: AgentInfo, approval: Approval) -> str | None:
        """None if the user has cancelled the turn."""
        own = agent.session_id == self._session_id
        call = schema.ToolCallUpdate(
            tool_call_id=approval.id if own else agent.session_id,
            status="pending",
            content=[updates.request(approval)],
            raw_input={"code": approval.code},
        )
        options = [
            schema.PermissionOption(option_id=decision, name=label, kind=_KINDS[decision])
            for decision, label in choices(approval).items()
        ]
        try:
            answer = await self._client.request_permission(self._session_id, call, options)
        except (RequestError, ValueError):
            return "refuse"
        outcome = answer.outcome
        return outcome.option_id if isinstance(outcome, schema.AllowedOutcome) else None
