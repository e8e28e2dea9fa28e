"""Help and listings, against Invoke and nox with one empty task."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import CHECKOUT, TFRIG, Row, call, medians
from benchmarks.peers import program


def rows(folder: Path) -> Iterator[Row]:
    Path("tasks.py").write_text("from invoke import task\n@task\ndef empty(context): pass\n")
    Path("noxfile.py").write_text("import nox\n@nox.session\ndef empty(session): pass\n")
    invoke, nox = program("invoke"), program("nox")
    for case, ours, peer in (
        ("`tfrig --help`", (TFRIG, "--help"), invoke),
        ("`invoke -l`", (invoke, "-l"), invoke),
        ("`nox -l`", (nox, "-l"), nox),
    ):
        times = medians(
            lambda ours=ours: call(*ours, cwd=CHECKOUT), lambda peer=peer: call(peer, "-l"), rounds=21
        )
        yield Row(case, times[0], f"{peer.name} with one empty task", times[1], goal=1 / 1.5)
