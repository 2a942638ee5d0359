"""Agents' questions to the language servers of an editor."""

from dataclasses import dataclass

from prime_lsp.daemon.caller import Caller
from prime_lsp.protocol.base import SessionParams
from prime_lsp.protocol.internal.buffers import Findings, Question, RenamePlan, RenameSymbolParams
from prime_lsp.workspace.language.errors import ErrorWatch
from prime_lsp.workspace.language.questions import Language


@dataclass(eq=False)
class LanguageService:
    _language: Language
    _errors: ErrorWatch

    async def ask(self, question: Question, caller: Caller) -> Findings:
        return await self._language.ask(question)

    async def plan_rename(self, params: RenameSymbolParams, caller: Caller) -> RenamePlan:
        return await self._language.plan_rename(params)

    async def new_errors(self, params: SessionParams, caller: Caller) -> Findings:
        return Findings(findings=await self._errors.new_errors(params.session_id))
