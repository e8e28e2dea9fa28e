"""What every runtime can do."""

import itertools
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tfrig.models.model import Array, Piece


@dataclass
class Failure(Exception):
    """The runtime gave no outputs. `how` follows its name in a sentence."""

    how: str
    fatal: bool = False  # it crashed or hung, and did not merely refuse


class Runtime(ABC):
    tells_shapes = True

    def __init__(self, name: str) -> None:
        self.name = name

    @contextmanager
    def opened(self, log: Path, timeout: float | None) -> Iterator[Self]:
        """Whatever `start` and `run` bring up stays for the length of the block."""
        with ExitStack() as self._cleanup:
            self.log, self.timeout, self._runs = log, timeout, itertools.count()
            self.scratch = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tfrig-")))
            yield self

    def run(self, piece: Piece, inputs: Sequence[Array]) -> list[Array]:
        """Each run has a folder of its own, so no output can be an earlier one's."""
        folder = self.scratch / str(next(self._runs))
        folder.mkdir()
        try:
            return self._run(piece, inputs, folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @abstractmethod
    def plan(self) -> list[str]:
        """What it would do, as lines of a dry run."""

    @abstractmethod
    def start(self) -> None:
        """Get ready, unless it is; this does not count towards any timeout."""

    @abstractmethod
    def _run(self, piece: Piece, inputs: Sequence[Array], folder: Path) -> list[Array]: ...
