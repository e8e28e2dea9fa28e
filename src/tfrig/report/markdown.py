"""The report for GitHub's step summary, which takes at most 1 MiB."""

import re

from tfrig.core.results import Report
from tfrig.core.text import printable
from tfrig.report.grid import Grid, by_target, cell, tally, verdict

MOST_ROWS = 100
MOST_REASONS = 50


def render(report: Report) -> str:
    whole = Grid.of(report.results)
    grid = whole.shortened(MOST_ROWS)
    blocks = [f"### {'❌' if report.exit_code else '✅'} {_text(verdict(report))}"]
    if report.summary:
        blocks.append(_code("\n".join(report.summary)))
    if grid.rows:
        rows = [
            [name, *(cell(row[target]) if target in row else "" for target in grid.targets)]
            for name, row in grid.rows.items()
        ]
        blocks.append(_table(["", *grid.targets], rows))
    if grid is not whole:
        tallies = [[target, tally(own)] for target, own in by_target(report.results).items()]
        blocks.append(_table(["target", "results"], tallies))
    for result in [result for result in report.results if result.outcome.bad][:MOST_REASONS]:
        blocks += [
            f"**{result.outcome}** {_text(f'{result.name} on {result.target}')}",
            _code(result.message),
        ]
    return "\n\n".join(blocks) + "\n\n"


def _text(text: str) -> str:
    """Anything that Markdown or HTML gives a meaning becomes a character reference."""
    return re.sub(
        r"[\\`*\[\]<>|&~#!$@\n]|:(?=\S)|(?<![^\W_])_", lambda m: f"&#{ord(m[0])};", printable(text)[:300]
    )


def _code(text: str) -> str:
    text = printable(text)[:4000]
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [map(_text, header), ["---"] * len(header), *(map(_text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
