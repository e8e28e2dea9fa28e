"""Pair a log's selected lines with the baseline's, in order, and judge each case."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from itertools import compress, count
from operator import ne
from pathlib import Path
from typing import Any

from tfrig.core import files, text
from tfrig.core.errors import UsageError
from tfrig.core.results import Outcome, Report, Result, chart
from tfrig.e2e import testcases
from tfrig.e2e.patterns import Case, Placeholder, decoded, value
from tfrig.e2e.selection import Selection, select

MOST_SHOWN = 3  # lines that differ, for each case
MOST_POINTS = 1000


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
    return [
        Verdict(one.case.name, len(one.lines), _unfit(one, "log"), []) for one in select(cases, log, "log")
    ]


def _judge(expected: Selection, actual: Selection) -> Verdict:
    case = expected.case
    series = list(zip(case.placeholders, expected.columns, actual.columns, strict=True))
    misses = [_misses(*one) for one in series]
    problems = (
        _unfit(expected, "baseline"),
        _unfit(actual, "log"),
        _miscount(expected.lines, actual.lines),
        "\n".join(_differences(expected, actual, misses)),
    )
    charts = [
        _chart(f"{case.name}: {placeholder.label}", ours, theirs)
        for (placeholder, ours, theirs), missed in zip(series, misses, strict=True)
        if missed or (ours and not placeholder.integer)
    ]
    return Verdict(case.name, len(actual.lines), "\n".join(filter(None, problems)), charts)


def _unfit(selection: Selection, what: str) -> str:
    if not selection.lines:
        patterns = ", ".join(repr(pattern.text) for pattern in selection.case.patterns)
        return f"No line of the {what} matches {patterns}."
    for placeholder, column in zip(selection.case.placeholders, selection.columns, strict=True):
        if placeholder.integer:
            suspects = {number for number in set(column) if not number.isdigit()}
            wrong = {number for number in suspects if not math.isfinite(value(number))}
            index = next(compress(count(), map(wrong.__contains__, column))) if wrong else None
        elif all(map(math.isfinite, column)):
            index = None
        else:
            index = list(map(math.isfinite, column)).index(False)
        if index is not None:
            line = _quoted(selection.lines[index])
            return f"The {what} has no finite number for `{placeholder.label}`:\n  {what}: {line}"
    return ""


def _miscount(expected: list[str], actual: list[str]) -> str:
    if not expected or not actual or len(expected) == len(actual):
        return ""
    counts = f"The log has {text.count(len(actual), 'matching line')} and the baseline has {len(expected)}."
    if len(actual) > len(expected):
        return f"{counts}\n  first extra: {_quoted(actual[len(expected)])}"
    return f"{counts}\n  first missing: {_quoted(expected[len(actual)])}"


def _misses(placeholder: Placeholder, expected: Any, actual: Any) -> list[int]:
    """Where two columns disagree, as far as the shorter goes."""
    if expected == actual:
        return []
    unequal = compress(count(), map(ne, expected, actual))
    if placeholder.integer:
        return [index for index in unequal if not _same_number(expected[index], actual[index])]
    allowed = placeholder.allowed
    return [at for at in unequal if not abs(expected[at] - actual[at]) <= allowed(expected[at])]


def _same_number(expected: str, actual: str) -> bool:
    try:
        return Decimal(expected) == Decimal(actual)
    except InvalidOperation:
        return False


def _differences(expected: Selection, actual: Selection, misses: list[list[int]]) -> Iterator[str]:
    wrong = sorted(set().union(*misses))
    for index in wrong[:MOST_SHOWN]:
        yield f"Matching line {index + 1} differs:"
        yield f"  baseline: {_quoted(expected.lines[index])}"
        yield f"  log:      {_quoted(actual.lines[index])}"
        for number, placeholder in enumerate(expected.case.placeholders):
            if index in misses[number]:
                yield _difference(placeholder, expected.columns[number][index], actual.columns[number][index])
    if len(wrong) > MOST_SHOWN:
        yield f"{len(wrong)} lines differ in all."


def _difference(placeholder: Placeholder, expected: Any, actual: Any) -> str:
    tolerance = f"{placeholder.allowed(value(expected)):.6g}"
    if placeholder.relative:
        tolerance += f" ({placeholder.tolerance:g}%)"
    gap = abs(value(actual) - value(expected))
    return f"  `{placeholder.label}` is {actual}, not {expected}: difference {gap:.6g}, tolerance {tolerance}"


def _quoted(line: str) -> str:
    return text.redact(decoded(line[:8192])).rstrip()[:500] + (" ..." if len(line) > 500 else "")


def _chart(title: str, expected: Any, actual: Any) -> dict[str, Any]:
    """A long series keeps the pair that differs most in each stretch."""
    ours, theirs = (list(map(value, one)) if isinstance(one, list) else one for one in (expected, actual))
    longest = max(len(ours), len(theirs))
    step = math.ceil(longest / MOST_POINTS)
    picks = []
    for start in range(0, longest, step):
        gaps = list(map(abs, map(float.__sub__, ours[start : start + step], theirs[start : start + step])))
        picks.append(start + gaps.index(max(gaps)) if gaps else start)
    lines = {
        name: [series[pick] for pick in picks if pick < len(series)]
        for name, series in (("baseline", ours), ("log", theirs))
    }
    return chart(title, "matching line" if step == 1 else f"stretch of {step} matching lines", lines)
