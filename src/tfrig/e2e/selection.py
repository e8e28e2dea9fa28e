"""Read a log once, and keep only the lines that each case selects."""

import codecs
import functools
import sys
from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tfrig.core.errors import UsageError
from tfrig.core.files import MIB
from tfrig.e2e.patterns import Case, undecoded, value

BLOCK = MIB // 2
LONGEST_LINE = 64 * MIB
_SAMPLE = 8192
_DENSE = 10  # hits in a sample, from which it pays to split the whole block


class Selection:
    """A case's lines, and a column for each placeholder: doubles, or for exactness the text of integers."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.lines: list[str] = []
        self.columns: list[Any] = [[] if one.integer else array("d") for one in case.placeholders]
        self._literals = sorted({text for one in case.patterns for text in one.literals}, key=len)[::-1]

    def read(self, block: str, all_lines: Callable[[], list[str]]) -> None:
        sample = block[:_SAMPLE]
        rarest = min(self._literals, key=sample.count, default="")
        if sample.count(rarest) < _DENSE and rarest:
            lines = list(_lines_with(rarest, block))
        else:
            lines = [line for line in all_lines() if rarest in line]
        if lines:
            self._keep(lines)

    def _keep(self, lines: list[str]) -> None:
        # A pattern matches once a line at most, so as many matches as lines means that none is left out.
        text = "\n".join(lines)
        found: list[Sequence[str]] = []
        for pattern in self.case.patterns:
            matches = pattern.regex.findall(text)
            if len(matches) < len(lines):
                for other in self.case.patterns:
                    lines = list(filter(other.regex.search, lines))
                return self._keep(lines) if lines else None
            if len(pattern.placeholders) > 1:
                found.extend(zip(*matches, strict=True))
            elif pattern.placeholders:
                found.append(matches)
        self.lines += lines
        for column, numbers in zip(self.columns, found, strict=True):
            column.extend(map(sys.intern, numbers) if isinstance(column, list) else _doubles(numbers))
        return None


def select(cases: Sequence[Case], log: Path, what: str) -> list[Selection]:
    """`what` names the file's role in errors."""
    selections = [Selection(case) for case in cases]
    for block in _blocks(log, what):
        all_lines = functools.cache(functools.partial(block.split, "\n"))
        for selection in selections:
            selection.read(block, all_lines)
    return selections


def _doubles(numbers: Sequence[str]) -> list[float]:
    try:
        return list(map(float, numbers))
    except ValueError:
        return list(map(value, numbers))


def _lines_with(literal: str, block: str) -> Iterator[str]:
    end = 0
    while (hit := block.find(literal, end)) >= 0:
        end = block.find("\n", hit)
        end = len(block) if end < 0 else end
        yield block[block.rfind("\n", 0, hit) + 1 : end]


def _blocks(log: Path, what: str) -> Iterator[str]:
    """Whole lines."""
    try:
        with log.open("rb") as file:
            start = file.read(BLOCK).removeprefix(codecs.BOM_UTF8)
            if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and b"\0" in start[:8]:
                raise UsageError(f"The {what} {log} is UTF-16.", "Save it as UTF-8.")
            while start:
                rest = file.readline(LONGEST_LINE)
                if len(rest) == LONGEST_LINE:
                    problem = f"The {what} {log} has a line over the limit of {LONGEST_LINE // MIB} MiB."
                    raise UsageError(problem, "Send binary output and progress bars elsewhere.")
                yield undecoded(start + rest)
                start = file.read(BLOCK)
    except OSError as error:
        raise UsageError(f"Cannot read the {what} {log}: {error.strerror}.", "Check the path.") from None
