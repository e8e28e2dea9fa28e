"""Time tfrig and a peer in turn, in one run, and compare the medians."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent
TFRIG = str(Path(sys.executable).with_name("tfrig"))

Work = Callable[[], object]


@dataclass
class Row:
    case: str
    ours: float  # seconds
    peer: str = ""
    theirs: float | None = None
    goal: float | None = None  # the least ratio of their time to ours
    note: str = ""

    def __str__(self) -> str:
        if self.theirs is None:
            return f"| {self.case} | {self.ours:.3g} s | | | | {self.note} |"
        ratio = self.theirs / self.ours
        goal = f"{self.goal:.2g}x {'met' if ratio >= self.goal else 'MISSED'}" if self.goal else ""
        cells = self.case, f"{self.ours:.3g} s", f"{self.peer}: {self.theirs:.3g} s", f"{ratio:.2f}x", goal
        return f"| {' | '.join(cells)} | {self.note} |"


def call(*argv: str | Path, cwd: Path | None = None, codes: Sequence[int] = (0,), **variables: str) -> str:
    """Run a program with bytecode writing on. A wrong exit code spoils the benchmark, so it raises."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | variables
    done = subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode not in codes:
        raise RuntimeError(
            f"{argv} exited with {done.returncode}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
        )
    return done.stdout


def medians(*works: Work, rounds: int = 5, before: Work = lambda: None) -> list[float]:
    """A round times every work once, so all meet the same noise. `before` runs untimed ahead of each."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds):
        for work, own in zip(works, times, strict=True):
            before()
            start = time.perf_counter()
            work()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]
