"""Pair a log's selected lines with the baseline's, in order, and judge each case."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from itertools import compress, count
from operator import gt, sub
from pathlib import Path
from typing import Any

from tfrig.core import files, text
from tfrig.core.errors import UsageError
from tfrig.core.results import Outcome, Report, Result, chart
from tfrig.e2e import testcases
from tfrig.e2e.patterns import Case, Placeholder, decoded, value
from tfrig.e2e.selection import Selection, select

MOST_SHOWN = 3  # lines that differ, for each case
MOST_POINTS = 500


@dataclass
class Verdict:
    case: str
    lines: int
    problem: str  # empty after a pass
    charts: list[dict[str, Any]]


def compare_files(cases_file: Path, baseline: Path, log: Path) -> Report:
    cases = testcases.load(cases_file).cases
    if not cases:
        raise UsageError(f"{cases_file} has no cases, so there is nothing to compare.", "Add `testCases`.")
    start = time.monotonic()
    verdicts = compare(cases, baseline, log)
    seconds, shown = (time.monotonic() - start) / len(cases), files.shown(log)
    results = [
        Result(
            log.name,
            verdict.case,
            Outcome.FAILED if verdict.problem else Outcome.PASSED,
            seconds,
            verdict.problem,
            shown,
            {"baseline": files.shown(baseline), "lines": verdict.lines, "charts": verdict.charts},
        )
        for verdict in verdicts
    ]
    return Report("e2e-compare", results)


def compare(cases: Sequence[Case], baseline: Path, log: Path) -> list[Verdict]:
    return list(map(_judge, select(cases, baseline, "baseline"), select(cases, log, "log")))


def fitness(cases: Sequence[Case], log: Path) -> list[Verdict]:
    """Whether a log could be a baseline: every case finds lines in it, and their numbers are finite."""
    return [Verdict(one.case.name, one.count, _unfit(one, "log"), []) for one in select(cases, log, "log")]


def _judge(expected: Selection, actual: Selection) -> Verdict:
    case = expected.case
    misses = [_misses(expected, actual, number) for number in range(len(case.placeholders))]
    problems = (
        _unfit(expected, "baseline"),
        _unfit(actual, "log"),
        _miscount(expected, actual),
        "\n".join(_differences(expected, actual, misses)),
    )
    charts = [
        _chart(f"{case.name}: {placeholder.label}", expected.doubles(number), actual.doubles(number))
        for number, placeholder in enumerate(case.placeholders)
        if misses[number] or (expected.count and not placeholder.integer)
    ]
    return Verdict(case.name, actual.count, "\n".join(filter(None, problems)), charts)


def _unfit(selection: Selection, what: str) -> str:
    if not selection.count:
        patterns = ", ".join(repr(pattern.text) for pattern in selection.case.patterns)
        return f"No line of the {what} matches {patterns}."
    for number, placeholder in enumerate(selection.case.placeholders):
        if placeholder.integer and not any(map(selection.integers(number).__contains__, "nN#")):
            continue  # every spelling of nan and inf has one of those
        if not all(map(math.isfinite, values := selection.doubles(number))):
            line = _quoted(selection.line(list(map(math.isfinite, values)).index(False)))
            return f"The {what} has no finite number for `{placeholder.label}`:\n  {what}: {line}"
    return ""


def _miscount(expected: Selection, actual: Selection) -> str:
    if not expected.count or not actual.count or expected.count == actual.count:
        return ""
    counts = f"The log has {text.count(actual.count, 'matching line')} and the baseline has {expected.count}."
    if actual.count > expected.count:
        return f"{counts}\n  first extra: {_quoted(actual.line(expected.count))}"
    return f"{counts}\n  first missing: {_quoted(expected.line(actual.count))}"


def _misses(expected: Selection, actual: Selection, number: int) -> list[int]:
    """Where the two disagree on a placeholder, as far as the shorter goes."""
    placeholder = expected.case.placeholders[number]
    if placeholder.integer:
        if (ours := expected.integers(number)) == (theirs := actual.integers(number)):
            return []
        return list(compress(count(), map(_other_number, ours.split(), theirs.split())))
    if (wanted := expected.doubles(number)) == (found := actual.doubles(number)):
        return []
    return list(compress(count(), map(gt, _gaps(wanted, found), placeholder.allowed(wanted))))


def _gaps(expected: Sequence[float], actual: Sequence[float]) -> Iterator[float]:
    return map(abs, map(sub, expected, actual))


def _other_number(expected: str, actual: str) -> bool:
    try:
        return expected != actual and Decimal(expected) != Decimal(actual)
    except InvalidOperation:
        return True


def _differences(expected: Selection, actual: Selection, misses: list[list[int]]) -> Iterator[str]:
    wrong = sorted(set().union(*misses))
    for index in wrong[:MOST_SHOWN]:
        yield f"Matching line {index + 1} differs:"
        yield f"  baseline: {_quoted(expected.line(index))}"
        yield f"  log:      {_quoted(actual.line(index))}"
        for number, placeholder in enumerate(expected.case.placeholders):
            if index in misses[number]:
                yield _difference(placeholder, _shown(expected, number, index), _shown(actual, number, index))
    if len(wrong) > MOST_SHOWN:
        yield f"{len(wrong)} lines differ in all."


def _shown(selection: Selection, number: int, index: int) -> str:
    if selection.case.placeholders[number].integer:
        return selection.integers(number).split(" ", index + 1)[index]
    return repr(selection.doubles(number)[index])


def _difference(placeholder: Placeholder, expected: str, actual: str) -> str:
    tolerance = f"{next(placeholder.allowed([value(expected)])):.6g}"
    if placeholder.relative:
        tolerance += f" ({placeholder.tolerance:g}%)"
    gap = abs(value(actual) - value(expected))
    return f"  `{placeholder.label}` is {actual}, not {expected}: difference {gap:.6g}, tolerance {tolerance}"


def _quoted(line: str) -> str:
    return text.redact(decoded(line[:8192])).rstrip()[:500] + (" ..." if len(line) > 500 else "")


def _chart(title: str, expected: Sequence[float], actual: Sequence[float]) -> dict[str, Any]:
    """A long series keeps the pair that differs most in each stretch."""
    longest = max(len(expected), len(actual))
    step = math.ceil(longest / MOST_POINTS)
    picks = []
    for start in range(0, longest, step):
        gaps = list(_gaps(expected[start : start + step], actual[start : start + step]))
        picks.append(start + gaps.index(max(gaps)) if gaps else start)
    lines = {
        name: [series[pick] for pick in picks if pick < len(series)]
        for name, series in (("baseline", expected), ("log", actual))
    }
    return chart(title, "matching line" if step == 1 else f"stretch of {step} matching lines", lines)
