"""MCP servers: their lines in the prompt, and the calls behind the kernel's `mcp`."""

from typing import Any

from prime_lsp.agent.feature import Feature, PromptDraft, kernel_call
from prime_lsp.agent.mcp.servers import Servers
from prime_lsp.protocol.errors import PrimeError

_LONGEST_LINE = 200


class Mcp(Feature):
    _told: str | None = None

    @property
    def _servers(self) -> Servers:
        return self.agent.family.shared(Servers)

    async def accept_prompt(self, prompt: PromptDraft) -> None:
        _, problem = self._servers.known()
        if problem and problem != self._told and self.agent.parent_id is None:
            self.agent.notify(problem)
        self._told = problem

    def prompt_section(self) -> str:
        lines = [
            " ".join(f"- {_expression(name)} {server.description}".split())[:_LONGEST_LINE]
            for name, server in self._servers.known()[0].items()
        ]
        heading = "MCP servers. `help(mcp.NAME)` lists the tools; `await mcp.NAME.TOOL(...)`."
        return "\n".join([heading, *lines]) if lines else ""

    @kernel_call("mcp.servers")
    async def servers(self) -> dict[str, Any]:
        servers, problem = self._servers.known()
        return {"servers": {name: s.description for name, s in servers.items()}, "problem": problem}

    @kernel_call("mcp.tools")
    async def tools(self, server: str) -> list[dict[str, Any]]:
        connection = await self._servers.connection(server, self.agent.kernel.spec)
        await connection.refresh()
        return [tool.model_dump(mode="json", by_alias=True) for tool in connection.tools.values()]

    @kernel_call("mcp.call")
    async def call(self, server: str, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        connection = await self._servers.connection(server, self.agent.kernel.spec)
        hints = connection.tools[tool].annotations if tool in connection.tools else None
        if self.agent.rights.mode == "plan" and not (hints and hints.read_only_hint):
            raise PrimeError(
                f"`{tool}` is not marked read-only, so `plan` mode does not allow it; "
                "the user can allow it with `/permissions workspace`."
            )
        return await connection.call(tool, arguments)


def _expression(name: str) -> str:
    return f"`mcp.{name}`" if name.isidentifier() else f"`mcp[{name!r}]`"
