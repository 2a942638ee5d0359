"""The settings of `config.toml`."""

import time
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from prime_lsp.settings.errors import SettingsError
from prime_lsp.settings.providers import Local, Provider, Purposes, Retry
from prime_lsp.settings.section import Section
from prime_lsp.text.uris import HOST_PATTERN

Word = Annotated[str, Field(pattern=r"^[^\x00]+$")]


class Subagents(Section):
    max_depth: NonNegativeInt = 3
    """Levels below the root."""
    max_per_tree: NonNegativeInt = 256
    """Subagents that one root may have, at all levels."""
    max_kernels: PositiveInt = 256
    """Subagents' kernels that one tree keeps. Past that, idle ones are unloaded."""
    max_concurrent_requests: PositiveInt = 16
    """Model requests in flight for one tree."""
    max_exchanges: PositiveInt = 50
    """Times that two agents may answer each other with no prompt from the user."""
    token_budget: PositiveInt | None = None
    """Tokens that one tree may use."""
    cost_budget: PositiveFloat | None = None
    """US dollars that one tree may spend, where prices are known."""


class KernelSettings(Section):
    python: Annotated[str, Field(pattern=r"^[^\x00]+$")] | None = None
    """The interpreter or environment for cells, from the project's top. Absent: it is found."""
    timeout_seconds: PositiveFloat = 120
    """A cell's time limit, unless the model asks for another."""
    max_output_chars: PositiveInt = 16_000
    """Of a cell's output, how much the model is shown."""
    memory_max_mb: float | None = Field(default=None, ge=64)
    """For an agent's kernel, commands and jobs together. Absent: 3/4 of the machine's memory."""
    snapshot_max_mb: PositiveFloat = 64
    """The largest variable that a snapshot holds. A kernel's last one holds 16 times that."""
    pass_env: list[str] = Field(default_factory=list)
    """Variables that cells may see although they hold a provider's key."""
    writable: list[str] = Field(default_factory=list)
    """Further paths that cells may write in `workspace` and `ask` modes, and sockets to use."""
    readable: list[str] = Field(default_factory=list)
    """Stores of credentials that cells may use without asking, such as `~/.ssh`."""


class WorktreeSettings(Section):
    setup: Annotated[str, Field(pattern=r"^[^\x00]+$")] | None = None
    """A shell command that installs a new worktree's dependencies. Absent: they are linked."""


class NetworkSettings(Section):
    allow: list[Annotated[str, Field(pattern=HOST_PATTERN)]] = Field(default_factory=list)
    """Hosts that cells may reach unasked, with no scheme or port. `*` stands for any text."""


class HostSettings(Section):
    """Another machine for subagents and attempts; see [hosts.md](hosts.md)."""

    command: list[Word] = Field(min_length=1)
    """What runs a program there, such as `["ssh", "gpu"]`. One word, `sh`, is appended."""
    slots: PositiveInt = 32
    """How many agents may work there at once, over all your sessions."""
    program: Word | None = None
    """The path of `prime-lsp` there. Absent: it is looked for."""
    python: Word | None = None
    """The interpreter or environment for cells there. Absent: it is found."""
    setup: Word | None = None
    """A shell command that is run there once in each new copy of the project."""
    directory: Word | None = None
    """Where the copies are kept there. Absent: in its state directory."""
    writable: list[Word] = Field(default_factory=list)
    """Further paths that cells may write there."""
    pass_env: list[str] = Field(default_factory=list)
    """Variables that `command` gets although they look secret."""
    idle_seconds: float = Field(default=60, ge=0)
    """How long an idle agent keeps its kernel, and so an allocation, if nobody needs its slot."""
    silence_seconds: float = Field(default=30, ge=1)
    """A link that is silent for this long is lost."""
    reconnect_seconds: float = Field(default=600, ge=0)
    """How long both sides wait for a lost link, while cells go on."""


class CompactionSettings(Section):
    auto: bool = True
    """Compact when the context passes the threshold."""
    threshold: float = Field(default=0.8, gt=0, le=1)
    """As a share of the model's window."""
    write_ahead: bool = True
    """Write the summary in the background, before the threshold is reached."""
    keep_recent_tokens: PositiveInt = 20_000
    """How much of the recent conversation stays word for word, at most."""
    collect_above_mb: PositiveFloat = 16
    """Run the collector when the kernel's variables hold more than this."""


class Refine(Section):
    auto: bool = True
    """Refine after a repeated failure, a correction, your review or a compaction."""
    cooldown_seconds: float = Field(default=600, ge=0)
    """The least time from a session's last refinement to an automatic one."""
    review_seconds: float = Field(default=30, ge=0)
    """How long after your last undo a refinement starts, unless you send a message first."""
    prompt_budget_chars: PositiveInt = 8_000
    """The largest that the harness's part of the system prompt may be."""


class ProvingSettings(Section):
    replays: int = Field(default=6, ge=5, le=30)
    """Of a case, with an edit and again without it. Fewer than 5 could give no verdict."""
    auto_tokens_per_day: int = Field(default=0, ge=0)
    """What proofs of automatic refinements may spend in any 24 hours, over all sessions."""
    ask_above_tokens: int = Field(default=250_000, ge=0)
    """You are asked before replays that are expected to take more."""
    max_cases: int = Field(default=20, ge=0)
    """How many cases a project keeps. 0: none is saved."""


class ChangesSettings(Section):
    max_file_mb: PositiveFloat = 16
    """The largest file that is copied before it is overwritten. A larger one takes approval."""
    max_files: PositiveInt = 100_000
    """Files of one workspace that capture covers, where there is no supervisor."""
    max_store_mb: PositiveFloat = 2048
    """The size to which the store of file versions is pruned."""
    keep_days: PositiveFloat = 30
    """How long a change can be undone."""

    @property
    def keep_seconds(self) -> float:
        return self.keep_days * 86_400

    @property
    def upkeep_seconds(self) -> float:
        """How often to look for what has expired."""
        return min(self.keep_days / 30, 1) * 86_400

    def expiry(self) -> datetime:
        """`keep_days` ago, or long ago if that is no date."""
        return datetime.fromtimestamp(max(0, time.time() - self.keep_seconds), UTC)


class SessionsSettings(Section):
    scratch_days: float = Field(default=60, ge=0)
    """How long an unused session keeps its kernel variables and scratch files. 0: for ever."""


class McpOAuth(Section):
    client_id: str | None = None
    """For a server that does not register clients by itself."""
    client_secret: str | None = None
    """That client's secret, if it has one."""
    redirect_uri: str | None = None
    """The loopback address, with a port, that the client is registered with."""
    scopes: list[str] | None = None
    """Absent: those that the server suggests."""


class McpServer(Section):
    command: str | None = None
    """The program of a stdio server."""
    args: list[str] = Field(default_factory=list)
    """Its arguments."""
    env: dict[str, str] = Field(default_factory=dict)
    """Further variables for it."""
    env_file: str | None = None
    """A file of `NAME=value` lines with more of them."""
    cwd: str | None = None
    """Where it runs. Absent: in the session's directory."""
    url: str | None = None
    """The address of an HTTP server."""
    transport: Literal["http", "sse"] = "http"
    """`http` is Streamable HTTP, and `sse` the older HTTP+SSE."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Sent with every request to it."""
    description: str = ""
    """The server's line in the prompt."""
    timeout_seconds: PositiveFloat = 60
    """For its start, and for each call."""
    enabled: bool = True
    """False also turns off other files' servers of this name."""
    enabled_tools: list[str] | None = None
    """Patterns for the only tools that can be called. Absent: all."""
    disabled_tools: list[str] = Field(default_factory=list)
    """Patterns for tools that cannot be called."""
    ask: dict[str, Literal["always", "writes", "never"]] = Field(default_factory=dict)
    """By tool, or `*` for the rest: when you confirm a call. `writes`: unless it is read-only."""
    oauth: McpOAuth = Field(default_factory=McpOAuth)

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either `command` or `url`")
        return self


class HookSettings(Section):
    """A command that runs at an event; see [hooks.md](hooks.md)."""

    on: Literal["session_start", "prompt", "before_cell", "after_edit", "turn_end", "needs_user"]
    """The event."""
    command: str = Field(pattern=r"^[^\x00]+$")
    """For bash. It gets the event as JSON on standard input."""
    timeout_seconds: PositiveFloat = 60
    """After this it is stopped, and has failed."""


class Config(Section):
    model: str | None = None
    """`PROVIDER/ID`. Absent: chosen from the keys and servers that are found."""
    thinking: Literal["off", "low", "medium", "high", "xhigh", "max"] | None = None
    """Absent: the provider's default."""
    permissions: Literal["plan", "ask", "workspace", "full"] = "workspace"
    """What cells may do."""
    idle_unload_seconds: PositiveFloat = 1800
    """How long an idle agent keeps its kernel."""
    hung_worker_seconds: PositiveFloat = 30
    """How long a working worker may be silent before it is restarted."""
    import_hooks: bool = True
    """Run the hooks that are set up for Claude Code, Codex and Copilot."""
    providers: dict[str, Provider] = Field(default_factory=dict)
    models: Purposes = Field(default_factory=Purposes)
    retry: Retry = Field(default_factory=Retry)
    local: Local = Field(default_factory=Local)
    subagents: Subagents = Field(default_factory=Subagents)
    kernel: KernelSettings = Field(default_factory=KernelSettings)
    worktrees: WorktreeSettings = Field(default_factory=WorktreeSettings)
    network: NetworkSettings = Field(default_factory=NetworkSettings)
    compaction: CompactionSettings = Field(default_factory=CompactionSettings)
    refine: Refine = Field(default_factory=Refine)
    proving: ProvingSettings = Field(default_factory=ProvingSettings)
    changes: ChangesSettings = Field(default_factory=ChangesSettings)
    sessions: SessionsSettings = Field(default_factory=SessionsSettings)
    mcp: dict[str, McpServer] = Field(default_factory=dict)
    hooks: list[HookSettings] = Field(default_factory=list)
    hosts: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]{0,39}$")], HostSettings] = Field(
        default_factory=dict
    )

    def host(self, name: str) -> HostSettings:
        if name not in self.hosts:
            known = f"there are: {', '.join(self.hosts)}" if self.hosts else "none is set up"
            raise SettingsError(
                f"There is no host {name[:80]!r}; {known}. The user adds one as [hosts.NAME] in "
                "their own config."
            )
        return self.hosts[name]
