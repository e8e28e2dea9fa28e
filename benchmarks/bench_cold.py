"""Every cache empty. The Pythons are on the machine already, as the peers cannot bring them."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import TFRIG, Row, call, medians
from benchmarks.peers import Checkout
from tfrig.envs import releases

# nox's default backend refuses old Pythons, so pip runs in the standard library's venv.
WITH_PIP = "-db", "venv"
BREAKS_IN_2_11 = "import tensorflow as tf; assert [*map(int, tf.__version__.split('.')[:2])] < [2, 11]"


def rows(folder: Path) -> Iterator[Row]:
    caches, checkout = folder / "caches", Checkout(folder)
    empty = {"TFRIG_CACHE_DIR": str(caches), "XDG_CACHE_HOME": str(caches)}

    def renew() -> None:
        shutil.rmtree(caches, ignore_errors=True)
        checkout.renew()

    works = checkout.tfrig(**empty), checkout.tox(**empty), checkout.nox(*WITH_PIP, **empty)
    ours, tox, nox = medians(*works, rounds=3, before=renew)
    yield Row("every cache empty", ours, "`tox p` with tox-uv", tox, goal=1)
    yield Row("the same", ours, "`nox -j2` with pip", nox, goal=2)

    command = "--", "python", "-c", BREAKS_IN_2_11

    def in_order(jobs: str) -> None:
        """Up to the first that fails, with tfrig's own quick environments."""
        upto = ",".join(map(str, releases.select(">=2.0,<2.12")))
        call(TFRIG, "run", "--tf", upto, "--jobs", jobs, *command, codes=[1], **empty)

    def bisect() -> None:
        assert "first bad: 2.11" in call(TFRIG, "bisect", "--good", "2.0", "--bad", "2.22", *command, **empty)

    ours, singly, paired = medians(
        bisect, lambda: in_order("1"), lambda: in_order("2"), rounds=1, before=renew
    )
    note = f"two at a time: {paired:.3g} s"
    yield Row("`bisect` over 2.0 to 2.22, caches empty", ours, "2.0 to 2.11 in order", singly, 2, note)
