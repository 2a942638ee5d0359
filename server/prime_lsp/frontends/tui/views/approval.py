"""A cell, or a request for access, that waits for approval.

It is answered in a view of its own, so that no letter meant for the prompt can run a cell, and no
other request can slip under the answer.
"""

from functools import partial

from prime_lsp.frontends.tui.drawing import WARNING, Line, behind, code, plain, row
from prime_lsp.frontends.tui.sheet import Block
from prime_lsp.frontends.tui.views.view import Key, View, ViewHost
from prime_lsp.protocol.public.agents import AgentInfo, Approval
from prime_lsp.protocol.public.permissions import APPROVE, ApproveParams, Decision, choices


def request_block(approval: Approval, subagent: str | None) -> Block:
    """For the end of the transcript."""
    title = f"? {_question(approval)} for {subagent}?" if subagent else f"? {_question(approval)}?"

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
        return row(width, (f" {_question(self._approval)}? ", f"bold {WARNING}"), self._agent.name)

    def blocks(self) -> list[Block]:
        return [Block("code", partial(_source, self._approval), selectable=False)]

    def key_table(self) -> list[Key]:
        explain = partial(self.ui.ask, "Why not?", partial(self._answer, "refuse"))
        offered = list(choices(self._approval).items())
        return [
            *(
                Key(key, key, label, partial(self._answer, decision), label.lower())
                for key, (decision, label) in zip("ya", offered, strict=False)
            ),
            Key("n", "n", "Refuse", partial(self._answer, "refuse"), "refuse"),
            Key("r", "r", "Refuse, and say why", explain, "give a reason"),
            *super().key_table(),
        ]

    async def _answer(self, decision: Decision, reason: str | None = None) -> None:
        params = ApproveParams(
            session_id=self._agent.session_id,
            approval_id=self._approval.id,
            decision=decision,
            reason=reason or None,
        )
        self.close()
        await self.ui.client.call(APPROVE, params)


def _question(approval: Approval) -> str:
    return "Run this cell" if approval.kind == "cell" else "Allow this"


def _source(approval: Approval, width: int) -> list[Line]:
    draw = code if approval.kind == "cell" else plain
    return behind(("  │ ", WARNING), draw(width - 4, approval.code))
