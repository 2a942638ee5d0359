"""Where a local model's file is, and where it comes from."""

import re
from dataclasses import dataclass
from pathlib import Path

from prime_lsp.llm.errors import ModelError
from prime_lsp.llm.providers.catalog import LOCAL
from prime_lsp.llm.providers.endpoint import Setup

_ON_THE_HUB = re.compile(r"(\w[\w.-]*/\w[\w.-]*)/((?:\w[\w.-]*/)*\w[\w.+-]*\.gguf)", re.IGNORECASE)


@dataclass(frozen=True)
class Weights:
    name: str
    file: Path
    url: str | None = None
    """None for a file of the user's own."""

    @classmethod
    def named(cls, setup: Setup, name: str) -> "Weights":
        """An empty name stands for the model of the `[local]` table."""
        name = name or setup.config.local.model
        if name.startswith(("/", "~/")):
            return cls(name, Path(name).expanduser())
        if not (found := _ON_THE_HUB.fullmatch(name)):
            raise ModelError(
                f"`{name}` is not a local model; give the absolute path of a GGUF file, "
                "or OWNER/REPOSITORY/FILE.gguf on Hugging Face."
            )
        hub = (setup.env.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
        url = f"{hub}/{found[1]}/resolve/main/{found[2]}"
        return cls(name, setup.paths.state_dir / "models" / name, url)

    @classmethod
    def of_model(cls, setup: Setup, model: str | None) -> "Weights":
        """From a name as `--model` takes it."""
        provider, _, name = (model or LOCAL).strip().partition("/")
        return cls.named(setup, name if provider.lower() == LOCAL else model or "")

    @property
    def partial(self) -> Path:
        return self.file.with_name(f"{self.file.name}.part")

    def require(self) -> None:
        if self.file.is_file():
            return
        if self.url is None:
            raise ModelError(f"There is no file {self.file}; give the path of a GGUF file.")
        raise ModelError(
            f"The local model {self.file.name} is not downloaded yet; send "
            f"`/download {LOCAL}/{self.name}`, or run `prime-lsp models --download` with that name."
        )
