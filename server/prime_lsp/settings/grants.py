"""What the user has allowed for good in a project, in a file that no cell can read or write."""

from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, Field

from prime_lsp.settings.atomic import write_atomically
from prime_lsp.settings.errors import SettingsError
from prime_lsp.settings.paths import Paths
from prime_lsp.supervision.access import Grant

FORMAT = 1


class ProjectGrants(BaseModel):
    version: int = Field(default=FORMAT, le=FORMAT)
    since: datetime = Field(default_factory=lambda: datetime.now(UTC))
    """When the project's first session began."""
    remotes: list[str] = Field(default_factory=list)
    """The hosts of its git remotes before any cell ran, since a cell can add a remote."""
    always: list[Grant] = Field(default_factory=list)


def grants_file(paths: Paths, project: Path) -> Path:
    return paths.private / "grants" / f"{paths.project_dir(project).name}.json"


def load_grants(file: Path) -> ProjectGrants | None:
    try:
        return ProjectGrants.model_validate_json(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        raise SettingsError(
            f"{file} is damaged, or from a newer prime-lsp; remove it to be asked afresh."
        ) from None


def store_grants(file: Path, grants: ProjectGrants) -> None:
    write_atomically(file, grants.model_dump_json(indent=2).encode())


def forget_answers(file: Path) -> None:
    if stored := load_grants(file):
        store_grants(file, stored.model_copy(update={"always": []}))
