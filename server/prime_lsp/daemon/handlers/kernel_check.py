"""The kernel's part of `doctor`."""

import json
from dataclasses import dataclass

import anyio

from prime_lsp.daemon.caller import Caller
from prime_lsp.kernel.launch import PYTHON, clean_environment
from prime_lsp.llm.providers.keys import without_keys
from prime_lsp.protocol.base import Nothing
from prime_lsp.protocol.internal.daemon import Check
from prime_lsp.settings.config import Config
from prime_lsp.settings.errors import SettingsError
from prime_lsp.settings.loading import load_config
from prime_lsp.settings.paths import Paths


@dataclass(eq=False)
class KernelCheckService:
    _paths: Paths

    async def check(self, params: Nothing, caller: Caller) -> Check:
        paths = self._paths
        command = [*PYTHON, "-m", "prime_lsp.kernel.check", paths.config_dir, paths.state_dir]
        try:
            config = load_config(paths, caller.cwd)
        except SettingsError:  # Another check reports it.
            config = Config()
        env = without_keys(caller.environment.env, config)
        given = json.dumps([str(caller.cwd), config.kernel.python, env]).encode()
        done = await anyio.run_process(
            list(map(str, command)), input=given, env=clean_environment(), check=False
        )
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            return Check(ok=False, detail=f"No kernel starts ({cause}); install prime-lsp again.")
        return Check.model_validate_json(done.stdout)
