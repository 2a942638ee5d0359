"""A cell that waits for approval.

It is answered in a view of its own, so that no letter meant for the prompt can run a cell, and no
other request can slip under the answer.
"""

from functools import partial
from typing import Literal

from prime_lsp.frontends.tui.drawing import WARNING, Line, behind, code, row
from prime_lsp.frontends.tui.sheet import Block
from prime_lsp.frontends.tui.views.view import Key, View, ViewHost
from prime_lsp.protocol.public.agents import AgentInfo, Approval
from prime_lsp.protocol.public.permissions import APPROVE, ApproveParams


def request_block(approval: Approval, subagent: str | None) -> Block:
    """For the end of the transcript."""
    title = f"? Run this cell for {subagent}?" if subagent else "? Run this cell?"

    def draw(width: int) -> list[Line]:
        question = row(width, (title, f"bold {WARNING}"))
        how = row(width, ("  Press Enter at an empty prompt to answer.", WARNING))
        return [[], question, *_source(approval, width), how]

    return Block(f"approval {approval.id}", draw, title, selectable=False)


class ApprovalView(View):
    def __init__(self, ui: ViewHost, agent: AgentInfo, approval: Approval) -> None:
        super().__init__(ui)
        self._agent = agent
        self._approval = approval

    def heading(self, width: int) -> Line:
        return row(width, (" Run this cell? ", f"bold {WARNING}"), self._agent.name)

    def blocks(self) -> list[Block]:
        return [Block("code", partial(_source, self._approval), selectable=False)]

    def key_table(self) -> list[Key]:
        explain = partial(self.ui.ask, "Why not?", partial(self._answer, "refuse"))
        return [
            Key("y", "y", "Run it", partial(self._answer, "once"), "run"),
            Key(
                "a",
                "a",
                "Run it, and the rest of this turn",
                partial(self._answer, "turn"),
                "run all this turn",
            ),
            Key("n", "n", "Refuse", partial(self._answer, "refuse"), "refuse"),
            Key("r", "r", "Refuse, and say why", explain, "give a reason"),
            *super().key_table(),
        ]

    async def _answer(
        self, decision: Literal["once", "turn", "refuse"], reason: str | None = None
    ) -> None:
        params = ApproveParams(
            session_id=self._agent.session_id,
            approval_id=self._approval.id,
            decision=decision,
            reason=reason or None,
        )
        self.close()
        await self.ui.client.call(APPROVE, params)


def _source(approval: Approval, width: int) -> list[Line]:
    return behind(("  │ ", WARNING), code(width - 4, approval.code))
