"""The report on a terminal: coloured and fitted to its width, or plain when piped."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator

from tfrig.core.results import Outcome, Report, Result
from tfrig.core.text import inert
from tfrig.report.grid import SYMBOLS, Grid, by_target, cell, tally, verdict

MOST_ROWS = 60
MOST_REASONS = 30
_STYLES = {
    Outcome.PASSED: "green",
    Outcome.FAILED: "bold red",
    Outcome.ERROR: "bold magenta",
    Outcome.SKIPPED: "yellow",
    Outcome.XFAILED: "cyan",
}

Span = tuple[str, str]  # text and style
Line = list[Span]


def show(report: Report) -> None:
    on_terminal = sys.stdout.isatty()
    lines = list(layout(report, shutil.get_terminal_size().columns if on_terminal else 200))
    if on_terminal or os.environ.get("FORCE_COLOR"):
        from rich.console import Console
        from rich.text import Text

        Console().print(Text("\n").join(Text.assemble(*line) for line in lines), soft_wrap=True)
    else:
        print(inert("\n".join("".join(text for text, _ in line).rstrip() for line in lines)), flush=True)


def layout(report: Report, width: int) -> Iterator[Line]:
    if report.table:
        header, *rows = report.table
        yield from _columns([[(text, "bold") for text in header], *([(t, "") for t in row] for row in rows)])
    else:
        yield from _grid(report.results, width)
    yield from _reasons(report.results)
    for line in report.summary:
        yield [(inert(line), "")]
    yield [(inert(verdict(report)), "bold red" if report.exit_code else "bold green")]


def _grid(results: list[Result], width: int) -> Iterator[Line]:
    whole = Grid.of(results)
    grid = whole.shortened(MOST_ROWS)
    if grid.rows:
        rows = [[("", ""), *((target, "bold") for target in grid.targets)]]
        for name, row in grid.rows.items():
            rows.append([(name, ""), *(_cell(row.get(target)) for target in grid.targets)])
        if len(grid.rows) == 1 < len(grid.targets):
            rows = [list(column) for column in zip(*rows, strict=True)]
        lines = list(_columns(rows))
        fits = len(rows[0]) <= 2 or max(sum(len(text) for text, _ in line) for line in lines) <= width + 2
        yield from lines if fits else _symbols(grid)
    if grid is not whole:
        yield from _columns(
            [[(target, "bold"), (tally(own), "")] for target, own in by_target(results).items()]
        )


def _cell(result: Result | None) -> Span:
    return (cell(result), _STYLES[result.outcome]) if result else ("", "")


def _symbols(grid: Grid) -> Iterator[Line]:
    """For many targets: a line for each, and a symbol for each name."""
    rows = [[("", ""), *((str(number), "bold") for number in range(1, len(grid.rows) + 1))]]
    for target in grid.targets:
        found = (row.get(target) for row in grid.rows.values())
        symbols = ((SYMBOLS[one.outcome], _STYLES[one.outcome]) if one else ("", "") for one in found)
        rows.append([(target, "bold"), *symbols])
    yield from _columns(rows, gap=1)
    for number, name in enumerate(grid.rows, 1):
        yield [(inert(f"{number:>3}  {name}"), "dim")]
    yield [("  ".join(f"{symbol} {outcome}" for outcome, symbol in SYMBOLS.items()), "dim")]


def _columns(rows: list[Line], gap: int = 2) -> Iterator[Line]:
    rows = [[(inert(text).replace("\n", " "), style) for text, style in row] for row in rows]
    widths = [max(len(row[index][0]) for row in rows if index < len(row)) for index in range(len(rows[0]))]
    for row in rows:
        yield [(text.ljust(width + gap), style) for (text, style), width in zip(row, widths, strict=False)]
    yield []


def _reasons(results: list[Result]) -> Iterator[Line]:
    """Failures first, each with its log. Skips with one reason share a line."""
    bad = [result for result in results if result.outcome.bad]
    for result in bad[:MOST_REASONS]:
        yield [(f"{result.outcome.upper()} ", _STYLES[result.outcome]), (_title(result), "bold")]
        yield from ([(line, "")] for line in textwrap.indent(inert(result.message), "  ").splitlines()[:40])
        if result.log:
            yield [(inert(f"  log: {result.log}"), "dim")]
    if len(bad) > MOST_REASONS:
        yield [(f"... and {len(bad) - MOST_REASONS} more; --html and --json hold them all.", "dim")]
    excused: dict[tuple[Outcome, str], list[Result]] = {}
    for result in results:
        if result.outcome in (Outcome.SKIPPED, Outcome.XFAILED) and result.message:
            excused.setdefault((result.outcome, result.message.partition("\n")[0]), []).append(result)
    for (outcome, reason), alike in list(excused.items())[:10]:
        more = f" and {len(alike) - 1} more" if len(alike) > 1 else ""
        yield [(f"{outcome} ", _STYLES[outcome]), (inert(f"{_title(alike[0])}{more}: {reason}"), "")]


def _title(result: Result) -> str:
    return inert(f"{result.name} on {result.target}")
