"""The directories outside a workspace that ordinary work needs to write."""

import sys
from collections.abc import Mapping
from pathlib import Path

_CACHE_VARIABLES = (
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "npm_config_cache",
    "NPM_CONFIG_CACHE",
    "YARN_CACHE_FOLDER",
    "GOCACHE",
    "GOMODCACHE",
    "CCACHE_DIR",
)
_IN_CACHE_HOME = (
    *("pip", "uv", "pypoetry", "pdm", "pipenv", "hatch", "pre-commit", "virtualenv"),
    *("yarn", "Yarn", "pnpm", "node", "node-gyp", "deno", "typescript", "ms-playwright"),
    *("go-build", "golangci-lint", "ccache", "sccache", "zig", "composer", "bazel"),
)
_IN_HOME = (
    *(".npm", ".yarn/berry", ".bun/install/cache", ".local/share/pnpm/store", "Library/pnpm/store"),
    *(".cargo/registry", ".cargo/git", ".cargo/.package-cache", ".cargo/.global-cache"),
    *(".m2/repository", ".gradle/caches", ".gradle/daemon", ".gradle/native", ".gradle/wrapper"),
    *(".cache/uv", ".local/share/virtualenv", ".nuget/packages", ".ccache", "go/pkg"),
)
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "dri", "kfd", "dxg")


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def devices() -> list[Path]:
    return [*(Path("/dev", name) for name in _DEVICES), *Path("/dev").glob("nvidia*")]


def temporary(env: Mapping[str, str]) -> list[Path]:
    """The one that programs will use comes first."""
    return [Path(name) for name in (env.get("TMPDIR") or "/tmp", "/tmp", "/var/tmp")]


def package_caches(env: Mapping[str, str]) -> list[Path]:
    return [
        *_named_caches(env),
        *(_cache_home(env) / name for name in _IN_CACHE_HOME),
        *(home(env) / name for name in _IN_HOME),
    ]


def caches_to_create(env: Mapping[str, str]) -> list[Path]:
    """Those whose tool may be running for the first time. Only what exists can be granted."""
    in_cache_home = [_cache_home(env) / name for name in ("pip", "uv", "go-build")]
    return [*_named_caches(env), *in_cache_home, home(env) / ".npm"]


def git_directory(root: Path) -> Path | None:
    """Where a linked work tree or a submodule keeps its repository.

    A cell can rewrite the `.git` file, so the place that it names must point back at `root`.
    """
    try:
        named = (root / ".git").read_text().removeprefix("gitdir:").strip()
        directory = (root / named).resolve()
        if directory.parent.name == "worktrees":
            back = directory / (directory / "gitdir").read_text().strip()
            repository = directory.parent.parent
            genuine = back.parent.resolve() == root and (repository / "HEAD").is_file()
            return repository if genuine else None
        for line in (directory / "config").read_text().splitlines():
            key, _, value = line.partition("=")
            if key.strip() == "worktree" and (directory / value.strip()).resolve() == root:
                return directory
    except (OSError, ValueError):
        return None
    return None


def _named_caches(env: Mapping[str, str]) -> list[Path]:
    named = (Path(env[name]) for name in _CACHE_VARIABLES if name in env)
    return [path for path in named if path.is_absolute()]


def _cache_home(env: Mapping[str, str]) -> Path:
    usual = home(env) / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    return Path(env.get("XDG_CACHE_HOME") or usual)
