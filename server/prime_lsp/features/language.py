"""`editor.*`: the language servers of the user's editor."""

from typing import Any

from prime_lsp.agent.agent import Agent
from prime_lsp.agent.family import Family
from prime_lsp.features.base import Feature
from prime_lsp.features.files import FileAccess
from prime_lsp.protocol.internal.buffers import (
    ASK,
    PLAN_RENAME,
    Place,
    Question,
    QuestionMethod,
    RenameSymbolParams,
)


class EditorLanguage(Feature):
    def __init__(self, agent: Agent, family: Family, files: FileAccess) -> None:
        super().__init__(agent, family)
        self._files = files

    async def ask(
        self,
        method: QuestionMethod,
        path: str | None,
        place: Place | None = None,
        query: str | None = None,
    ) -> dict[str, Any]:
        real = path and await self._files.readable(path)
        question = Question(
            cwd=str(self.agent.cwd), method=method, path=real, place=place, query=query
        )
        answer = await self.agent.shared.workspace.call(ASK, question)
        return answer.model_dump(exclude_none=True)

    async def rename(self, path: str, place: Place, new_name: str) -> list[str]:
        files = self._files
        real = await files.readable(path)
        params = RenameSymbolParams(
            cwd=str(self.agent.cwd), path=real, place=place, new_name=new_name
        )
        plan = await self.agent.shared.workspace.call(PLAN_RENAME, params)
        await files.carry_out(plan)
        return [file.path for file in plan.files]
