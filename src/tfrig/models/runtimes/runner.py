"""The user's own runner: a program that reads a model and a folder of inputs, and fills one of outputs."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfrig.core import files, process
from tfrig.core.process import Command, Finished
from tfrig.core.text import last_line
from tfrig.guest import tensor_files
from tfrig.models.model import Array, Piece, Tensor
from tfrig.models.runtimes.runtime import Failure, Runtime


class Runner(Runtime):
    tells_shapes = False

    def __init__(self, name: str, template: list[str]) -> None:
        super().__init__(name)
        self._template = template

    def _argv(self, **places: object) -> list[str]:
        return [re.sub("{(model|inputs|outputs)}", lambda m: str(places[m[1]]), w) for w in self._template]

    def _log_size(self) -> int:
        return self.log.stat().st_size if self.log.exists() else 0

    def _check(self, finished: Finished, logged_before: int) -> None:
        if not finished.ok:
            said = last_line(files.tail(self.log, min(self._log_size() - logged_before, 500)))
            how = finished.problem + (f": {said}" if said else "")
            raise Failure(how, fatal=finished.timed_out or finished.code < 0)

    def _outputs(self, piece: Piece, folder: Path) -> list[Array]:
        return [
            _output(Path(tensor_files.path(str(folder), number)), tensor)
            for number, tensor in enumerate(piece.outputs)
        ]


class HostRunner(Runner):
    def plan(self) -> list[str]:
        return [str(Command(self._argv(model="MODEL", inputs="INPUTS", outputs="OUTPUTS")))]

    def start(self) -> None:
        pass

    def _run(self, piece: Piece, inputs: Sequence[Array], folder: Path) -> list[Array]:
        tensor_files.write(str(folder / "inputs"), inputs)
        (folder / "outputs").mkdir()
        argv = self._argv(model=piece.file, inputs=folder / "inputs", outputs=folder / "outputs")
        logged = self._log_size()
        self._check(process.run(Command(argv), self.log, self.timeout), logged)
        return self._outputs(piece, folder / "outputs")


def _output(file: Path, tensor: Tensor) -> Array:
    """In the tensor's shape where the size fits; else flat."""
    if not file.is_file():
        raise Failure(f"wrote no {file.name}, for the output {tensor.name!r}")
    if tensor.dtype == "bytes":
        return np.array(file.read_bytes())
    if (size := file.stat().st_size) % np.dtype(tensor.dtype).itemsize:
        raise Failure(f"wrote {size} bytes to {file.name}, which is no whole number of {tensor.dtype}")
    value = np.fromfile(file, tensor.dtype)
    if tensor.shape is not None and value.size == math.prod(tensor.shape):
        return value.reshape(tensor.shape)
    pattern = [-1 if axis in tensor.open_axes else size for axis, size in enumerate(tensor.shape or ())]
    fixed = -math.prod(pattern)
    return value.reshape(pattern) if pattern.count(-1) == 1 and fixed and not value.size % fixed else value
