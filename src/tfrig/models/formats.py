"""Tell what kind of model a file holds, and open it."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from tfrig.core.errors import UsageError
from tfrig.models import runtimes
from tfrig.models.model import Model
from tfrig.models.runtimes.managed import Managed
from tfrig.models.runtimes.runtime import Runtime

SPEC, LITE, FROZEN = ".mod.py", ".tflite", ".pb"
FROZEN_DEFAULT = "tf@latest"
_GRAPH_FIELDS = b"\x0a\x12\x18\x22"  # the first byte of a GraphDef is the tag of one of its fields
_KNOWN = "tfrig reads .tflite models, frozen .pb graphs and NNAPI .mod.py specs."


def format_of(path: Path) -> str:
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"The model {path} is not a file.", _KNOWN)
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise UsageError(f"Cannot read the model {path}: {error.strerror}.", "Check the path.") from None
    suffix = path.suffix.lower()
    if start[4:8] == b"TFL3":
        return LITE
    if not start:
        raise UsageError(f"The model {path} is empty.", "Copy or convert it again.")
    if start.startswith(b"version https://git-lfs"):
        raise UsageError(f"{path} is only a Git LFS pointer.", "Fetch the model with `git lfs pull`.")
    if suffix == ".py":
        return SPEC
    if suffix == FROZEN and start[0] in _GRAPH_FIELDS:
        return FROZEN
    if suffix == FROZEN and start.startswith(b"\x08\x01\x12"):
        raise UsageError(
            f"{path} is a SavedModel, not a frozen graph.", "Freeze it, or convert it to .tflite."
        )
    kind = {LITE: "a TensorFlow Lite model", FROZEN: "a binary GraphDef"}.get(
        suffix, "a model that tfrig knows"
    )
    raise UsageError(f"{path} is not {kind}.", _KNOWN)


def graph_tool(among: Sequence[Runtime]) -> Managed:
    """The TensorFlow that cuts a frozen graph: one that runs it anyway, if there is one."""
    tools = (one for one in (*among, runtimes.named(FROZEN_DEFAULT, FROZEN)) if isinstance(one, Managed))
    return next(tools)


def open_frozen(
    path: Path,
    graph: str | None,
    among: Sequence[Runtime],
    stack: ExitStack,
    logs: Path,
    timeout: float | None,
) -> Model:
    from tfrig.models.frozen import FrozenModel

    if graph is not None:
        raise UsageError("A frozen graph has no parts for --graph to choose from.", "Leave the flag out.")
    tool = graph_tool(among)
    if tool not in among:
        stack.enter_context(tool.opened(logs / "graph-tool.log", timeout))
    return FrozenModel(path, tool)
