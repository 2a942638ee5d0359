"""One adapter for each wire API."""

from prime_lsp.llm.adapters.base import Adapter
from prime_lsp.llm.adapters.chat import ChatAdapter
from prime_lsp.llm.adapters.messages import MessagesAdapter
from prime_lsp.llm.adapters.responses import ResponsesAdapter
from prime_lsp.settings.providers import Api

ADAPTERS: dict[Api, type[Adapter]] = {
    "chat": ChatAdapter,
    "messages": MessagesAdapter,
    "responses": ResponsesAdapter,
}
