"""The supervisor: it answers each held call, and asks the worker for what it cannot decide.

Its messages are lists whose first item names them.

    From the worker                       To the worker
    cell ENTRY_ID    a cell begins        ask NUMBER NEED PROGRAM
    over             the cell has ended   withdraw NUMBER     every caller has gone
    answer NUMBER GRANTS                  dirty               there is something to flush
    interrupt        fail held calls      published           the spool has a new batch
    flush                                 flushed IS_DIRTY
    track PATH       record this too      secrets PATH IS_SURE   such a file is being read
"""

import errno
import itertools
import os
import threading
import traceback
from collections.abc import Callable
from typing import Any

from prime_lsp.supervision.access import Access, Grant, Need, refusal
from prime_lsp.supervision.calls import Call, Opened, Undecided
from prime_lsp.supervision.coverage import Coverage
from prime_lsp.supervision.files import FileCalls
from prime_lsp.supervision.recorder import Recorder
from prime_lsp.supervision.repositories import Repositories
from prime_lsp.supervision.saving import Saver
from prime_lsp.supervision.seccomp import Listener, call_names
from prime_lsp.supervision.sockets import SocketCalls
from prime_lsp.supervision.spool import Spool


class Supervisor:
    def __init__(
        self,
        listener: Listener,
        settings: dict[str, Any],
        landlock: dict[str, list[str]],
        env: dict[str, str],
        send: Callable[..., None],
        top: int,
    ) -> None:
        """It serves the descendants of `top`. `launch_environment.py` writes the `settings`."""
        self.listener = listener
        self._send = send
        self._grants: list[Grant] = []
        self._refused: set[Need] = set()
        self._held: dict[int, tuple[Need, list[Call]]] = {}
        self._blocked: set[int] = set()
        """The calls that a thread is making."""
        self._numbers = itertools.count()
        self._secrets_files: set[str] = set()
        access = Access(**settings["access"])
        os.environ["PATH"] = settings["path"]
        self._coverage = coverage = Coverage(access, settings["kept"])
        self.recorder: Recorder | None = None
        if recording := settings["recording"]:
            spool = Spool(recording["spool"])
            saver = Saver(spool, self._require, **recording["saver"])
            self.recorder = Recorder(coverage, spool, saver, send)
            self.recorder.begin_cell(recording["entry_id"])
        self._files = files = FileCalls(
            *(access, landlock, settings["root_id"], coverage, Repositories(access, env)),
            *(self.recorder, self._require, self._note_secrets_file),
        )
        sockets = SocketCalls(
            access, files, settings["proxy_ports"], self._require, self._is_granted, top
        )
        handlers = files.handlers() | sockets.handlers()
        self._handlers = {n: handlers[name] for n, name in call_names().items() if name in handlers}
        os.umask(0)  # What it creates for a caller gets that caller's.

    def take_call(self, notification: tuple[int, ...]) -> None:
        call = Call(notification)
        if self.recorder and call.thread in self.recorder.in_flight:
            self.recorder.returned(call.thread)
        self._handle(call)

    def take_message(self, message: list[Any]) -> None:
        match message:
            case ["cell", entry_id]:
                self._forget_answers()
                self._files.hard_links.reset()
                if self.recorder:
                    self.recorder.begin_cell(entry_id)
            case ["over"]:
                self._forget_answers()
            case ["answer", number, grants] if number in self._held:
                need, calls = self._held.pop(number)
                self._grants += (Grant(*grant) for grant in grants)
                if not self._is_granted(need):
                    self._refused.add(need._replace(subject=""))
                for call in calls:
                    if self.listener.is_waiting(call.id):
                        self._handle(call)
            case ["interrupt"]:
                self._interrupt()
            case ["flush"]:
                self._send("flushed", self.flush())
            case ["track", path]:
                self._coverage.add(path)

    def flush(self) -> bool:
        return self.recorder.flush() if self.recorder else False

    def close(self) -> None:
        """For a supervisor whose process goes on after all its callers have ended."""
        if self.recorder:
            self.recorder.close()

    def _handle(self, call: Call) -> None:
        listener = self.listener
        try:
            answer = self._handlers[call.number](call, *call.arguments)
        except Undecided as undecided:
            return self._hold(call, undecided.need)
        except OSError as error:
            return listener.fail(call.id, error.errno or errno.EIO)
        except Exception:  # noqa: BLE001 - every process of the kernel depends on this loop
            traceback.print_exc()
            return listener.fail(call.id, errno.EIO)
        if answer is None:
            listener.let_through(call.id)
        elif isinstance(answer, int):
            listener.succeed(call.id, answer)
        elif isinstance(answer, Opened):
            listener.give(call.id, *answer)
            os.close(answer.descriptor)
        else:
            self._blocked.add(call.id)
            threading.Thread(target=self._finish, args=(call.id, answer), daemon=True).start()
        return None

    def _finish(self, call: int, work: Callable[[], int]) -> None:
        try:
            self.listener.succeed(call, work())
        except OSError as error:
            self.listener.fail(call, error.errno or errno.EIO)
        finally:
            self._blocked.discard(call)

    def _require(self, need: Need) -> None:
        if not self._is_granted(need):
            is_refused = need._replace(subject="") in self._refused
            raise refusal(need.subject) if is_refused else Undecided(need)

    def _is_granted(self, need: Need) -> bool:
        return any(grant.covers(need) for grant in self._grants)

    def _hold(self, call: Call, need: Need) -> None:
        for held, calls in self._held.values():
            if (held.topic, held.scope) == (need.topic, need.scope):
                return calls.append(call)
        number = next(self._numbers)
        self._held[number] = (need, [call])
        return self._send("ask", number, need, call.program)

    def _interrupt(self) -> None:
        """No signal but a fatal one reaches a caller whose call is held."""
        for call in list(self._blocked):
            self.listener.fail(call, errno.ECONNABORTED)
        for number, (_, calls) in self._held.items():
            for held in calls:
                self.listener.fail(held.id, errno.EACCES)
            self._send("withdraw", number)
        self._held.clear()

    def _forget_answers(self) -> None:
        self._grants.clear()
        self._refused.clear()
        for number, (_, calls) in list(self._held.items()):
            if not any(self.listener.is_waiting(call.id) for call in calls):
                del self._held[number]
                self._send("withdraw", number)

    def _note_secrets_file(self, path: str, is_sure: bool) -> None:
        if path not in self._secrets_files and os.path.isfile(path):
            self._secrets_files.add(path)
            self._send("secrets", path, is_sure)
