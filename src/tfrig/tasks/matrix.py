"""Tasks across TensorFlow releases."""

import sys
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tfrig.core.options import Options, Tolerance
from tfrig.tasks.declare import JOBS, PROGRAMS, REPORTS, CommandLine, Flag, task

if TYPE_CHECKING:
    from tfrig.core.results import Report

Backend = Literal["tensorflow", "theano", "mxnet", "cntk", "jax", "torch"]
Drop = Annotated[bool, Flag("Delete each environment after use, so that a sweep fits a small disk.")]
With = Annotated[list[str], Flag("Add a requirement; repeatable.", "REQ")]
Requirements = Annotated[list[Path], Flag("Add a requirements file; repeatable.", "FILE", "r")]
Project = Annotated[Path | None, Flag("Add this project and its dependencies; DIR[extra] works too.", "DIR")]
AsOf = Annotated[date | None, Flag("Add nothing that was published after this day.", "DATE")]


@task(REPORTS, PROGRAMS, JOBS)
def check(
    options: Options,
    *,
    tf: Annotated[str | None, Flag("The releases. Default: 1.15,2.2,2.7,latest.", "RELEASES")] = None,
    python: Annotated[str | None, Flag("Check the TensorFlow that this Python already has.", "EXE")] = None,
    only: Annotated[list[str], Flag("Run only this check, or the group eager or keras; repeatable.", "NAME")],
    backend: Annotated[
        Backend,
        Flag("tensorflow (default), theano, mxnet, cntk, jax or torch.", "NAME", variable="KERAS_BACKEND"),
    ] = "tensorflow",
    data: Annotated[Path | None, Flag("Train on this Keras mnist.npz.", "FILE")] = None,
    gpu: Annotated[bool, Flag("Install the GPU package, and fail unless a GPU computes.")] = False,
    seed: Annotated[int, Flag("The seed for training. Default: 1.", "N")] = 1,
    drop: Drop = False,
) -> "Report | None":
    """Prove that TensorFlow works: eager execution, training, profiling and saving.

    Example: tfrig check --tf 2.7,latest --only keras.train
    """
    from tfrig.core.errors import UsageError
    from tfrig.matrix.check import check

    # The setting `tf` is for all tasks, so only the flag contradicts these.
    if any(word.partition("=")[0] == "--tf" for word in sys.argv) and (python or backend != "tensorflow"):
        rival = "--python" if python else f"the backend {backend} (--backend or KERAS_BACKEND)"
        raise UsageError(f"--tf does not go with {rival}.", "Give one of them.")
    return check(options, tf, python, only, backend, data, gpu, seed, drop)


@task(REPORTS, PROGRAMS)
def doctor(
    options: Options,
    *,
    log: Annotated[Path | None, Flag("Read this log; - is standard input.", "FILE")] = None,
    python: Annotated[str | None, Flag("Try this interpreter. Default: python.", "EXE")] = None,
) -> "Report | None":
    """Name the cause of a broken TensorFlow, and the command that mends it.

    Example: tfrig doctor --python .venv/bin/python
    """
    from tfrig.matrix.doctor import doctor

    return doctor(options, log, python)
