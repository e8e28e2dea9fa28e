"""Find and end every process of a job, also those that left its process group.

Each job has a marker variable in its environment, which its descendants inherit.
Run as a program, this ends the jobs of a tfrig that was killed outright.
"""

import os
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress

import psutil

GRACE_SECONDS = 2


def end(marker: str, session: int | None = None, bystanders: Collection[int] = ()) -> None:
    """Ask first, so that a launcher like mpiexec can stop its remote ranks; then insist."""
    sessions = {session}
    asked: set[int] = set()
    deadline = time.monotonic() + GRACE_SECONDS
    while members := [
        pid for pid in psutil.pids() if pid not in bystanders and _belongs(pid, marker, sessions)
    ]:
        overdue = time.monotonic() - deadline
        if overdue > GRACE_SECONDS:  # stuck in the kernel, or another user's
            return
        for pid in members:
            with suppress(OSError):
                if overdue > 0 or pid not in asked:
                    os.kill(pid, signal.SIGKILL if overdue > 0 else signal.SIGTERM)
        asked.update(members)
        time.sleep(0.005)


def _belongs(pid: int, marker: str, sessions: set[int | None]) -> bool:
    with suppress(OSError, psutil.Error):
        process, session = psutil.Process(pid), os.getsid(pid)
        if session in sessions or any(name.startswith(marker) for name in process.environ()):
            sessions.add(session)
            return process.status() != psutil.STATUS_ZOMBIE
    return False


if __name__ == "__main__":
    end(sys.argv[1])
