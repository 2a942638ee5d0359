"""Which addresses are this machine's own, and which name a DNS query asks for."""

import ipaddress
import re
import socket
from contextlib import suppress

_LABEL = re.compile(rb"[\w-]{1,63}")
_HEADER_BYTES = 12
_NEEDS_NO_APPROVAL = re.compile(
    r"(.*\.)?(localhost|invalid)|(\d{1,3}\.){4}in-addr\.arpa|([0-9a-f]\.){32}ip6\.arpa"
)


def is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return False


def is_local(host: str) -> bool:
    """Whether it is loopback, or the address of one of this machine's interfaces."""
    if host in ("127.0.0.1", "::1", "localhost") or host.endswith(".localhost"):
        return True
    if not is_address(host):
        return False
    address = ipaddress.ip_address(host)
    if address.is_loopback or address.is_unspecified:
        return True
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    # The route to an address of this machine starts at that address. Nothing is sent.
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((host, 9))
        return bool(probe.getsockname()[0] == host)
    return False


def resolvers() -> tuple[list[str], list[str]]:
    """The system's name servers and search domains."""
    rows: list[list[str]] = []
    with suppress(OSError), open("/etc/resolv.conf", errors="replace") as file:
        rows = [words for line in file if (words := line.lower().split())]
    servers = [word for key, *rest in rows if key == "nameserver" for word in rest[:1]]
    return servers, [word for key, *rest in rows if key in ("search", "domain") for word in rest]


def name_in_query(query: bytes) -> str | None:
    """The host that the program asked for. None if looking it up tells nobody anything."""
    labels, at = [], _HEADER_BYTES
    while at < len(query) and (size := query[at]):
        label = query[at + 1 : at + 1 + size]
        labels.append(label.decode().lower() if _LABEL.fullmatch(label) else label.hex())
        at += 1 + size
    name = ".".join(labels)
    for domain in resolvers()[1]:
        bare = name.removesuffix("." + domain.rstrip("."))
        name = bare if "." in bare or bare == socket.gethostname().lower() else name
    is_harmless = _NEEDS_NO_APPROVAL.fullmatch(name) or name == socket.gethostname().lower()
    return None if is_harmless or not name else name
