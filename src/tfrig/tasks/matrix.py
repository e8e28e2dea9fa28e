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


@task(REPORTS, PROGRAMS, JOBS)
def run(
    options: Options,
    *,
    tf: Annotated[str, Flag("The releases.", "RELEASES")],
    with_: With,
    requirements: Requirements,
    project: Project = None,
    as_of: AsOf = None,
    xfail: Annotated[str, Flag("It should fail on these; an unexpected pass fails.", "RELEASES")] = "",
    watch: Annotated[bool, Flag("Keep TensorFlow imported, and run again on every save.")] = False,
    drop: Drop = False,
    command: CommandLine,
) -> "Report | Iterator[Report] | None":
    """Run a command on each release, with your dependencies added.

    Example: tfrig run --tf '>=2.4' --project . -- pytest -x
    """
    from tfrig.matrix.job import Job
    from tfrig.matrix.run import run

    job = Job(command, with_, requirements, project, as_of, drop, options.timeout)
    if not watch or options.dry_run:
        return run(options, tf, job, xfail)
    from tfrig.matrix import watch as watching

    return watching.watch(options, tf, job, xfail)


@task(REPORTS, PROGRAMS, JOBS)
def bisect(
    options: Options,
    *,
    good: Annotated[str, Flag("A release on which the command is good.", "V")],
    bad: Annotated[str, Flag("One on which it is bad; it may be the older.", "V")],
    same_output: Annotated[bool, Flag("Bad also means that stdout differs from that on --good.")] = False,
    atol: Annotated[Tolerance | None, Flag("For numbers in stdout. Default: 1e-6.", "X")] = None,
    rtol: Annotated[Tolerance | None, Flag("For numbers in stdout. Default: 1e-4.", "X")] = None,
    patches: Annotated[bool, Flag("Go on to find the patch release.")] = False,
    with_: With,
    requirements: Requirements,
    project: Project = None,
    as_of: AsOf = None,
    drop: Drop = False,
    command: CommandLine,
) -> "Report | None":
    """Find the first release on which a command fails, or prints something else.

    Example: tfrig bisect --good 2.0 --bad 2.7 --same-output -- python predict.py
    """
    from tfrig.matrix.bisect import bisect
    from tfrig.matrix.job import Job
    from tfrig.matrix.outputs import Closeness

    job = Job(command, with_, requirements, project, as_of, drop, options.timeout)
    given = {name: value for name, value in (("atol", atol), ("rtol", rtol)) if value is not None}
    return bisect(options, good, bad, job, Closeness(**given) if same_output or given else None, patches)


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
