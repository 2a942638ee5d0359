"""The hosts that a cell may reach without asking: package registries and the project's remotes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from prime_lsp.kernel.sandbox import places
from prime_lsp.supervision.repositories import run_git

USUAL = (
    *("pypi.org", "files.pythonhosted.org", "download.pytorch.org"),
    *("conda.anaconda.org", "repo.anaconda.com", "registry.npmjs.org", "registry.yarnpkg.com"),
    *("repo.yarnpkg.com", "jsr.io", "npm.jsr.io", "nodejs.org"),
    *("index.crates.io", "static.crates.io", "static.rust-lang.org"),
    *("proxy.golang.org", "sum.golang.org", "repo.maven.apache.org", "repo1.maven.org"),
    *("plugins.gradle.org", "plugins-artifacts.gradle.org", "services.gradle.org"),
    *("rubygems.org", "index.rubygems.org", "repo.packagist.org", "api.nuget.org"),
    *("repo.hex.pm", "pub.dev", "cran.r-project.org", "cloud.r-project.org"),
)

_VARIABLE = re.compile(
    r"(PIP|UV)_\w*(INDEX|INDEX_URL|FIND_LINKS)|\w*(NPM|YARN|BUN)\w*_REGISTRY\w*|GOPROXY"
    r"|CARGO_REGISTRIES_\w+_INDEX|CONDA_CHANNEL(S|_ALIAS)",
    re.IGNORECASE,
)
_FILES_IN_HOME = (
    *(".config/pip/pip.conf", ".pip/pip.conf", "Library/Application Support/pip/pip.conf"),
    *(".config/uv/uv.toml", ".npmrc", ".config/pnpm/rc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml"),
    *(".cargo/config.toml", ".cargo/config", ".condarc", ".config/go/env", ".m2/settings.xml"),
    ".gemrc",
)
_SYSTEM_FILES = ("/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml", "/etc/npmrc")
_URL_HOST = re.compile(r"\b(?:https?|ssh|git)://(?:[^/\s]*@)?(?:\[([0-9a-f:]+)\]|([\w.-]+))", re.I)
_SCP_HOST = re.compile(r"(?:[^/\s]*@)?([\w.-]+):(?!//)")
_NOT_A_REGISTRY = re.compile(
    r"\s*([#;]|(https?[-_]?)?proxy\b)|.*\b(xmlns|xsi:|maven\.apache\.org/)", re.I
)


def of_tools(env: Mapping[str, str], workspace: Path) -> set[str]:
    """Those that the user's own tools are set to. A file that a cell could write does not count."""
    texts = [value for name, value in env.items() if _VARIABLE.fullmatch(name)]
    files = [places.home(env) / name for name in _FILES_IN_HOME]
    files += map(Path, (*_SYSTEM_FILES, *filter(None, [env.get("PIP_CONFIG_FILE")])))
    for file in files:
        with suppress(OSError):
            if not file.resolve().is_relative_to(workspace):
                lines = file.read_text("utf-8-sig", "replace").splitlines()
                texts += (line for line in lines if not _NOT_A_REGISTRY.match(line))
    return {host for text in texts for host in _hosts_in(text)}


def of_remotes(root: Path, env: Mapping[str, str]) -> set[str]:
    if not (root / ".git").exists():
        return set()
    listing = run_git("-C", str(root), "remote", "-v", env={"HOME": str(places.home(env))}) or ""
    urls = [words[1] for line in listing.splitlines() if len(words := line.split()) > 1]
    by_scp = (found[1].lower() for url in urls if (found := _SCP_HOST.match(url)))
    return {*by_scp, *(host for url in urls for host in _hosts_in(url))}


def _hosts_in(text: str) -> Iterator[str]:
    return ((found[1] or found[2]).lower() for found in _URL_HOST.finditer(text))
