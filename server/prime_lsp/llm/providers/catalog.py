"""The well-known providers, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from prime_lsp.settings.providers import Api


@dataclass(frozen=True)
class Dialect:
    """How a server departs from the common form of its API."""

    output_cap: str = "max_tokens"
    effort: Literal["reasoning_effort", "reasoning", "thinking", "template"] = "reasoning_effort"
    """Where a Chat request says how hard to think."""
    can_stop_thinking: bool = True
    top_effort: Literal["high", "max"] = "max"
    reasoning_back: Literal["received", "always", "never"] = "received"
    """`always` is `reasoning_content` on every assistant message."""
    signs_calls: bool = False
    """A call without a thought signature is refused."""
    cache_key: bool = False
    """It takes `prompt_cache_key`."""
    marks_claude: bool = False
    """It passes `cache_control` on to Anthropic's models."""


@dataclass(frozen=True)
class Row:
    base_url: str
    key_variable: str | None = None
    default_model: str | None = None
    """A hosted provider without one is never chosen merely because it has a key."""
    api: Api = "chat"
    dialect: Dialect = Dialect()
    priced_as: str | None = None
    """Its name in genai-prices."""
    url_variable: str | None = None
    """The variable by which the vendor's own tools are pointed elsewhere."""
    token_variable: str | None = None
    """Holds a bearer token, which is used where there is no key."""
    shared_key_variable: str | None = None
    """Used where there is no other key. It serves other APIs too, so cells still get it."""
    header_variables: Mapping[str, str] = field(default_factory=dict)


HOSTED = {
    "anthropic": Row(
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        "claude-sonnet-5-5",
        api="messages",
        priced_as="anthropic",
        url_variable="ANTHROPIC_BASE_URL",
        token_variable="ANTHROPIC_AUTH_TOKEN",
    ),
    "openai": Row(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        "gpt-6.2-sol",
        api="responses",
        dialect=Dialect(output_cap="max_completion_tokens", reasoning_back="never", cache_key=True),
        priced_as="openai",
        url_variable="OPENAI_BASE_URL",
    ),
    "gemini": Row(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        "gemini-3.8-flash",
        dialect=Dialect(
            can_stop_thinking=False, top_effort="high", reasoning_back="never", signs_calls=True
        ),
        priced_as="google",
        shared_key_variable="GOOGLE_API_KEY",
    ),
    "openrouter": Row(
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        "anthropic/claude-sonnet-5.5",
        dialect=Dialect(effort="reasoning", marks_claude=True),
        priced_as="openrouter",
    ),
    "deepseek": Row(
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        "deepseek-v4-pro",
        dialect=Dialect(effort="thinking", reasoning_back="always"),
        priced_as="deepseek",
    ),
    "groq": Row(
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
        "openai/gpt-oss-120b",
        dialect=Dialect(
            output_cap="max_completion_tokens",
            can_stop_thinking=False,
            top_effort="high",
            reasoning_back="never",
        ),
        priced_as="groq",
    ),
    "prime": Row(
        "https://api.pinference.ai/api/v1",
        "PRIME_API_KEY",
        "z-ai/glm-5.3",
        dialect=Dialect(marks_claude=True),
        header_variables={"X-Prime-Team-ID": "PRIME_TEAM_ID"},
    ),
    "xai": Row("https://api.x.ai/v1", "XAI_API_KEY", api="responses", priced_as="x-ai"),
    "together": Row(
        "https://api-inference.together.ai/v1",
        "TOGETHER_API_KEY",
        dialect=Dialect(can_stop_thinking=False, top_effort="high"),
        priced_as="together",
    ),
    "fireworks": Row(
        "https://api.fireworks.ai/inference/v1",
        "FIREWORKS_API_KEY",
        dialect=Dialect(top_effort="high"),
        priced_as="fireworks",
    ),
    "cerebras": Row("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", priced_as="cerebras"),
}
"""In the order in which a key is preferred."""

SELF_HOSTED = {
    "ollama": Row("http://127.0.0.1:11434/v1", "OLLAMA_API_KEY"),
    "llamacpp": Row("http://127.0.0.1:8080/v1", dialect=Dialect(effort="template")),
    "vllm": Row("http://127.0.0.1:8000/v1", "VLLM_API_KEY"),
    "lmstudio": Row("http://127.0.0.1:1234/v1"),
}

ROWS = HOSTED | SELF_HOSTED

LOCAL = "local"
"""The provider whose server we run ourselves."""
