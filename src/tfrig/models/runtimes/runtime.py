"""What every runtime can do."""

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
            self.log, self.timeout = log, timeout
            self.scratch = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tfrig-")))
            yield self

    @abstractmethod
    def plan(self) -> list[str]:
        """What it would do, as lines of a dry run."""

    @abstractmethod
    def start(self) -> None:
        """Get ready, unless it is; this does not count towards any timeout."""

    @abstractmethod
    def run(self, piece: Piece, inputs: Sequence[Array]) -> list[Array]:
        """Its outputs, or a `Failure`."""
