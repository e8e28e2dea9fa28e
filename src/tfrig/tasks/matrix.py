"""Tasks across TensorFlow releases."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tfrig.core.options import Options
from tfrig.tasks.declare import JOBS, PROGRAMS, REPORTS, Flag, task

if TYPE_CHECKING:
    from tfrig.core.results import Report


@task(REPORTS, PROGRAMS, JOBS)
def check(
    options: Options,
    *,
    tf: Annotated[str | None, Flag("The releases. Default: 1.15,2.2,2.7,latest.", "RELEASES")] = None,
    only: Annotated[list[str], Flag("Run this check or group only; repeatable.", "NAME")],
    data: Annotated[Path | None, Flag("Train on this Keras mnist.npz.", "FILE")] = None,
) -> "Report | None":
    """Prove that TensorFlow works: eager execution, training, profiling and saving.

    Example: tfrig check --tf 2.7,latest --only keras.train
    """
    from tfrig.matrix import check

    return check.check(tf, only, data, options)
