"""Lay results out by name and target, for every format that people read."""

from dataclasses import dataclass

from tfrig.core.results import Outcome, Report, Result

_WORST_FIRST = (Outcome.FAILED, Outcome.ERROR, Outcome.XFAILED, Outcome.PASSED, Outcome.SKIPPED)
SYMBOLS = dict(zip(_WORST_FIRST, "FEx.s", strict=True))


@dataclass
class Grid:
    targets: list[str]
    rows: dict[str, dict[str, Result]]  # by name, then by target

    @classmethod
    def of(cls, results: list[Result]) -> "Grid":
        """Where results share a cell, the worst shows."""
        rows: dict[str, dict[str, Result]] = {}
        for result in results:
            row = rows.setdefault(result.name, {})
            rival = row.setdefault(result.target, result)
            if rival is not result and _WORST_FIRST.index(result.outcome) < _WORST_FIRST.index(rival.outcome):
                row[result.target] = result
        return cls(list(dict.fromkeys(result.target for result in results)), rows)

    def shortened(self, most: int) -> "Grid":
        """At most `most` rows: all if they fit, else the first of those with a failure."""
        if len(self.rows) <= most:
            return self
        bad = [name for name, row in self.rows.items() if any(cell.outcome.bad for cell in row.values())]
        return Grid(self.targets, {name: self.rows[name] for name in bad[:most]})


def cell(result: Result) -> str:
    timed = result.seconds >= 0.005 and result.outcome != Outcome.SKIPPED
    word = result.outcome.upper() if result.outcome.bad else str(result.outcome)
    return f"{word} {result.seconds:.2f}s" if timed else word


def tally(results: list[Result]) -> str:
    counts = Report("", results).counts
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome]) or "no results"


def by_target(results: list[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.target, []).append(result)
    return groups


def verdict(report: Report) -> str:
    line = f"{report.job}: {tally(report.results)}"
    unproven = report.exit_code and not any(outcome.bad for outcome in report.counts)
    return f"{line}. That proves nothing, so it is not a pass." if unproven else line
