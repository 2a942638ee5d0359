"""The variables that point a kernel's programs to our proxy, and the user's own proxy behind it."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from prime_lsp.kernel.launch import script
from prime_lsp.supervision.addresses import is_local

_LOOPBACK = "localhost,.localhost,127.0.0.1,::1,0.0.0.0"


def variables(env: Mapping[str, str], url: str, is_supervised: bool) -> dict[str, str]:
    """Programs must name every host to us, also those that the user's proxy would not get."""
    if is_supervised and any(not proxy.scheme.startswith("http") for proxy in _all(env)):
        return {}  # Ours cannot go on through SOCKS, so the supervisor asks for that proxy.
    names = ["http_proxy", "https_proxy", *(["all_proxy"] if _setting(env, "all") else [])]
    chosen = dict.fromkeys(names, url) | {"no_proxy": _LOOPBACK}
    chosen |= {name.upper(): value for name, value in chosen.items()}
    if not is_supervised and not {"GIT_SSH", "GIT_SSH_COMMAND"} & env.keys():
        tunnel = f"ProxyCommand={shlex.join(script('tunnel'))} %h %p"
        chosen["GIT_SSH_COMMAND"] = shlex.join(["ssh", "-o", tunnel])
    return chosen


def for_host(env: Mapping[str, str], scheme: str, host: str, port: int) -> SplitResult | None:
    """The user's own proxy for a request, if any."""
    proxy = _setting(env, scheme) or _setting(env, "all")
    bypass = {"no": _setting(env, "no")}
    if not proxy or is_local(host) or proxy_bypass_environment(f"{host}:{port}", bypass):
        return None
    return _parsed(proxy)


def local_ports(env: Mapping[str, str]) -> list[int]:
    ports = []
    for proxy in _all(env):
        with suppress(ValueError):
            ports += [proxy.port] if proxy.port and is_local(proxy.hostname or "") else []
    return ports


def _all(env: Mapping[str, str]) -> list[SplitResult]:
    """Those that are in effect."""
    settings = (_setting(env, scheme) or _setting(env, "all") for scheme in ("http", "https"))
    return [_parsed(setting) for setting in settings if setting]


def _setting(env: Mapping[str, str], name: str) -> str:
    return env.get(f"{name}_proxy") or env.get(f"{name.upper()}_PROXY", "")


def _parsed(proxy: str) -> SplitResult:
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")
