"""SSH's `ProxyCommand` where a kernel has no supervisor: `tunnel.py HOST PORT`.

It joins standard input and output to that port, through the proxy in `HTTPS_PROXY`. It imports
only the standard library.
"""

import base64
import os
import select
import socket
import sys
from urllib.parse import urlsplit


def _join(host: str, port: str) -> None:
    proxy = urlsplit(os.environ["HTTPS_PROXY"])
    login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
    link = socket.create_connection((proxy.hostname, proxy.port or 80))
    head = f"CONNECT {host}:{port} HTTP/1.0\r\nProxy-Authorization: Basic {login}\r\n\r\n"
    link.sendall(head.encode())
    answer = b""
    while not answer.endswith(b"\r\n\r\n") and (byte := link.recv(1)):
        answer += byte
    if answer.split()[1:2] != [b"200"]:
        sys.exit(link.recv(4096).decode(errors="replace"))
    sources = [0, link.fileno()]
    while True:
        for source in select.select(sources, [], [])[0]:
            data = os.read(source, 2**16)
            if source and not data:
                return
            if source:
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
            elif data:
                link.sendall(data)
            else:
                sources.remove(0)
                link.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    _join(*sys.argv[1:])
