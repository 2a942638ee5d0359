"""A kernel's settings, and the outcome of a cell."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from prime_lsp.protocol.base import Permissions
from prime_lsp.protocol.internal.environment import ProcessSettings
from prime_lsp.protocol.stored.messages import Image
from prime_lsp.settings.config import Config
from prime_lsp.settings.paths import Paths
from prime_lsp.supervision.access import Grant

CellStatus = Literal["ok", "error", "timeout", "interrupted"]


@dataclass(frozen=True)
class KernelSpec:
    session_id: str
    cwd: Path
    env: Mapping[str, str] = field(repr=False)
    permissions: Permissions
    config: Config
    paths: Paths
    process: ProcessSettings = field(default_factory=ProcessSettings)
    root_id: str | None = None
    grants: frozenset[Grant] = frozenset()
    """The approvals that are built into the sandbox when the kernel starts."""
    records_changes: bool = False


@dataclass
class CellOutcome:
    status: CellStatus
    text: str
    """For the model: the output, and any notes on restarts, limits and permissions."""
    images: list[Image] = field(default_factory=list)
