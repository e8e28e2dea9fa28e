"""`run` on three releases, against tox and nox."""

import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, medians
from benchmarks.peers import Checkout

PEERS = "`tox p` with tox-uv", "`nox -db uv -j2`"


def against_the_better(case: str, ours: float, tox: float, nox: float, goal: float) -> Row:
    (best, name), (other, other_name) = sorted(zip((tox, nox), PEERS, strict=True))
    return Row(case, ours, name, best, goal, f"{other_name}: {other:.3g} s")


def rows(folder: Path) -> Iterator[Row]:
    for case, with_tests, goal in (
        ("fresh checkout, releases seen before", False, 3),
        ("the same with `--with pytest --project .`", True, 2),
    ):
        checkout = Checkout(folder, with_tests)
        works = checkout.tfrig(), checkout.tox(), checkout.nox("-db", "uv")
        medians(*works, rounds=1, before=checkout.renew)  # so that all have seen the releases
        yield against_the_better(case, *medians(*works, rounds=3, before=checkout.renew), goal=goal)

    checkout = Checkout(folder)
    checkout.renew()
    checkout.tox()(), checkout.nox("-db", "uv")()
    reruns = checkout.tfrig(), checkout.tox(), checkout.nox("-db", "uv", "-R")
    ours, tox, nox = medians(*reruns)
    yield against_the_better("rerun, nothing changed", ours, tox, nox, goal=1 / 1.1)

    line = checkout.tfrig_line("--watch")
    with subprocess.Popen(
        line, cwd=checkout.folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as watch:

        def save_to_verdict() -> None:
            with (checkout.folder / "job.py").open("a") as job:
                job.write("#\n")
            verdict = next(line for line in watch.stdout if line.startswith(b"run: "))
            assert verdict == b"run: 3 passed\n", verdict

        next(line for line in watch.stdout if line.startswith(b"run: "))
        times = medians(*reruns[1:], save_to_verdict)
        watch.send_signal(signal.SIGTERM)
    yield against_the_better("save to verdict under `--watch`", times[2], *times[:2], goal=10)
