"""A Python that has imported TensorFlow, and does each job in a fresh fork; see `guest.forks`."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from tfrig.core import interrupt, reaper
from tfrig.core.process import Command, Finished, new_marker, opened_log
from tfrig.core.worker import Worker, WorkerDied, start_worker


class ForkServer:
    """Functions are named as `module:function` within `tfrig.guest`."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._lock = threading.Lock()
        self._inboxes: defaultdict[str, SimpleQueue[Any]] = defaultdict(SimpleQueue)
        self._death: Finished | None = None
        self._postman = threading.Thread(target=self._deliver, daemon=True)

    @property
    def alive(self) -> bool:
        return self._death is None

    def call(self, function: str, *arguments: Any, timeout: float | None) -> Any:
        """Run in the server itself, before any fork. Raises WorkerDied."""
        return self._worker.ask({"function": function, "arguments": arguments}, timeout)

    def fork(self, function: str, *arguments: Any, log: Path, timeout: float | None) -> Finished:
        """Run in a child, with its output added to `log`. Several threads may do so at once."""
        marker, start = new_marker(), time.monotonic()
        with opened_log(log):
            with self._lock:
                if self._death:
                    return self._death
                if not self._postman.ident:
                    self._postman.start()
                inbox = self._inboxes[marker]
                self._worker.send(
                    {"function": function, "arguments": arguments, "log": str(log), "marker": marker}
                )
            pid = inbox.get().get("pid")
            try:
                code, timed_out = inbox.get(timeout=timeout)["code"], False
            except Empty:
                code, timed_out = 0, True
            finally:
                seconds = time.monotonic() - start
                reaper.end(marker, pid)
        interrupt.check()
        return Finished(code, seconds, timed_out)

    def _deliver(self) -> None:
        try:
            while True:
                news = self._worker.receive()
                self._inboxes[news["marker"]].put(news)
        except (WorkerDied, KeyboardInterrupt, ValueError):  # the last: the pipe was closed under us
            with self._lock:
                self._death = Finished(self._worker.process.popen.wait() or 1, 0)
                for inbox in self._inboxes.values():
                    for _ in ("pid", "code"):
                        inbox.put({"code": self._death.code})


@contextmanager
def fork_server(command: Command, log: Path) -> Iterator[ForkServer]:
    with start_worker(command, log) as worker:
        try:
            yield ForkServer(worker)
        finally:
            worker.process.end()  # first, as the postman holds the pipe while it reads
