"""A language server that sends a running agent's snapshot and the rest of its turn in one write.

The arguments are a file to make once a snapshot is being held back, and the real server's command.
"""

import json
import subprocess
import sys
from pathlib import Path


def messages(stream):
    while line := stream.readline():
        length = int(line.partition(b":")[2])
        while stream.readline().strip():
            pass
        yield stream.read(length)


def send(*bodies):
    framed = (b"Content-Length: %d\r\n\r\n%b" % (len(body), body) for body in bodies)
    sys.stdout.buffer.write(b"".join(framed))
    sys.stdout.buffer.flush()


def main(marker, *command):
    held = []
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        for body in messages(server.stdout):
            match json.loads(body):
                case {"result": {"entries": _, "state": "running"}}:
                    held.append(body)
                    Path(marker).touch()
                case {"params": {"agent": {"state": "idle"}}}:
                    send(*held, body)
                    held.clear()
                case {"method": "prime/event"} | {"result": _} if held:
                    held.append(body)
                case _:
                    send(body)


if __name__ == "__main__":
    main(*sys.argv[1:])
