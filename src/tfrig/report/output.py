"""Where a report and an error go. Both front doors end here."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from tfrig.core import console, files
from tfrig.core.errors import RigError, SetupError, UsageError, from_os_error
from tfrig.core.results import Outcome, Report, Result

INTERRUPTED = 130


class Destinations(NamedTuple):
    json: Path | None = None
    junit: Path | None = None
    html: Path | None = None

    def check(self, arguments: Iterable[object] = ()) -> None:
        """Refuse now what would fail after the run, or replace a file that `arguments` name."""
        paths = [path for path in self if path]
        if len({path.resolve() for path in paths}) < len(paths):
            raise UsageError("Two reports would go to one file.", "Give each report a file of its own.")
        named = {os.path.realpath(argument) for argument in arguments if isinstance(argument, Path | str)}
        for path in paths:
            if os.path.realpath(path) in named:
                raise UsageError(
                    f"The report would replace {path}, which the job uses.", "Choose another name."
                )
            nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
            if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
                raise UsageError(f"Cannot write a report to {path}.", "Name a file in a writable folder.")

    def write(self, report: Report) -> None:
        for path, module in ((self.json, "json_file"), (self.junit, "junit"), (self.html, "html")):
            if path:
                files.write_atomic(path, import_module(f"tfrig.report.{module}").render(report))


def publish(report: Report, destinations: Destinations) -> None:
    from tfrig.report import markdown, terminal

    try:
        destinations.write(report)
    finally:
        terminal.show(report)
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(step_summary, "a", encoding="utf-8") as file:
            file.write(markdown.render(report))


def conclude(
    job: str, work: Callable[[], Report | Iterator[Report] | None], destinations: Destinations
) -> int:
    """Do a job, publish its report or its error, and return the exit code."""

    def write_error(message: str) -> None:
        """An earlier run's report must not pass for this one's."""
        destinations.write(Report(job, [Result("host", "setup", Outcome.ERROR, message=message)]))

    if threading.current_thread() is threading.main_thread():
        for ending in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(ending) == signal.SIG_DFL:
                signal.signal(ending, signal.default_int_handler)
    try:
        try:
            report = work()
        except BrokenPipeError:
            raise
        except (SetupError, OSError) as error:
            write_error(str(from_os_error(error) if isinstance(error, OSError) else error))
            raise
        except KeyboardInterrupt:
            write_error("Interrupted.")
            raise
        if report is None and any(destinations):
            console.note("No report is written, as nothing was judged.")
        code = 0
        for each in [report] if isinstance(report, Report) else report or ():  # a watch gives many
            publish(each, destinations)
            code = each.exit_code
        return code
    except KeyboardInterrupt:
        console.note("Interrupted.")
        return INTERRUPTED
    except BrokenPipeError:  # the reader of our output has left, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        return complain(from_os_error(error))
    except RigError as error:
        return complain(error)


def complain(error: RigError) -> int:
    console.note(f"error: {error}")
    return error.exit_code
