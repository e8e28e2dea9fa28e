"""Tasks for model files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tfrig.core.options import Options
from tfrig.tasks.declare import JOBS, PROGRAMS, REPORTS, Flag, task

if TYPE_CHECKING:
    from tfrig.core.results import Report

Inputs = Annotated[
    Path | None, Flag("An .npy file, or an .npz keyed by input name. Default: seeded random data.", "FILE")
]
GraphName = Annotated[
    str | None, Flag("Which signature of a .tflite, or model of a spec, by name or number.", "NAME")
]


class Amount(float):
    """A number from 0."""

    def __new__(cls, text: str) -> "Amount":
        from tfrig.core.errors import UsageError

        try:
            if 0 <= float(text) < float("inf"):
                return super().__new__(cls, text)
        except ValueError:
            pass
        raise UsageError(f"A tolerance cannot be {text!r}.", "Give a number from 0, such as 0, 2 or 1e-5.")


@task(REPORTS, PROGRAMS)
def slice_(
    options: Options,
    n: Annotated[int, Flag("How many operations to keep, from the start.", "N")],
    model: Annotated[Path, Flag("A .tflite model, a frozen .pb graph or an NNAPI .mod.py spec.", "MODEL")],
    *,
    skip: Annotated[int | None, Flag("Leave out the first K of those, to cut a range.", "K")] = None,
    out: Annotated[
        Path | None, Flag("Where the slice goes. Default: <model>_sliced_<N>.<ext>.", "FILE")
    ] = None,
    runtime: Annotated[
        str | None,
        Flag(
            "What computes the reference outputs: as for diverge, or aosp, or none. Default: this host.",
            "RUNTIME",
        ),
    ] = None,
    inputs: Inputs = None,
    graph: GraphName = None,
) -> "Report | None":
    """Cut a model after its first N operations, and save the reference outputs.

    An NNAPI spec is a Python program, and tfrig runs it.

    Example: tfrig slice 12 mobilenet.tflite
    """
    from tfrig.models.request import Request
    from tfrig.models.slicing import slice_model

    return slice_model(Request(model, n, skip or 0, out, runtime, inputs, graph, options))


@task(REPORTS, PROGRAMS, JOBS)
def diverge(
    options: Options,
    model: Annotated[Path, Flag("A .tflite model or a frozen .pb graph.", "MODEL")],
    *,
    reference: Annotated[str, Flag("The runtime that is trusted.", "RUNTIME")],
    candidate: Annotated[str, Flag("The runtime under test.", "RUNTIME")],
    inputs: Inputs = None,
    atol: Annotated[
        Amount | None, Flag("Absolute tolerance. Default: 1e-4; for quantised tensors, in steps, 1.", "X")
    ] = None,
    rtol: Annotated[Amount | None, Flag("Relative tolerance, for floats. Default: 1e-4.", "X")] = None,
    graph: GraphName = None,
) -> "Report | None":
    """Name the first operation at which two runtimes part, and save a reproducer.

    RUNTIME is litert, litert@VERSION or tf@RELEASE, then perhaps :ref or :builtin, then perhaps :arm64.
    Or your own runner, as cmd:TEMPLATE or adb:TEMPLATE, with {model}, {inputs} and {outputs}.

    Example: tfrig diverge model.tflite --reference litert:ref --candidate litert:builtin:arm64
    """
    from tfrig.models.diverge import job
    from tfrig.models.diverge.compare import Tolerance

    return job.diverge(model, reference, candidate, inputs, graph, Tolerance(atol, rtol), options)
