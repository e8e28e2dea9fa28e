"""Run uv, and turn its failures into a cause and a remedy."""

import os
import platform
import re
from collections.abc import Iterable
from datetime import date
from pathlib import Path

from uv import find_uv_bin

from tfrig.core.errors import SetupError
from tfrig.core.process import Command, capture
from tfrig.envs import pip_settings, store

PROGRAM = find_uv_bin()  # on import: it uses sysconfig, whose first use is not safe in threads


class Unresolvable(SetupError):
    """The index answered, but nothing in it fits."""


_CAUSES: tuple[tuple[str, type[SetupError], str, str], ...] = (
    (
        r"No space left on device|Disk quota exceeded",
        SetupError,
        "the disk is full",
        "Free some with `tfrig clean`, sweep with --drop, or point TFRIG_CACHE_DIR at a larger disk.",
    ),
    (
        r"Read-only file system|Permission denied \(os",
        SetupError,
        "a folder is not writable",
        "Point TFRIG_CACHE_DIR at a writable folder.",
    ),
    (
        r"(?i)invalid peer certificate|certificate verify",
        SetupError,
        "the package index's certificate is not trusted",
        "Point SSL_CERT_FILE, or pip's `cert` setting, at your certificate bundle.",
    ),
    (
        r"Failed to fetch|error sending request|Failed to download(?! and)|network was disabled|40[13] [UF]",
        SetupError,
        "the package index cannot be reached, or sent a damaged file",
        "Check the network, the proxy, and the index that is set for pip or uv; then run again.",
    ),
    (
        r"no wheels with a matching|doesn't have a source distribution or wheel",
        Unresolvable,
        f"there is no wheel for this platform ({platform.system()} {platform.machine()}) and Python",
        "Choose another version, or use Linux on x86-64, for which every TensorFlow release was built.",
    ),
    (r"No solution found", Unresolvable, "the requirements cannot be met", "Loosen one side."),
    ("", SetupError, "uv failed", ""),
)


def command(*arguments: str | Path) -> Command:
    own = {} if "UV_CACHE_DIR" in os.environ else {"UV_CACHE_DIR": str(store.downloads() / "uv")}
    flags = pip_settings.uv_flags() if arguments[0] == "pip" else []
    quiet = [] if arguments[0] == "build" else ["--quiet"]  # it would hide the compiler's errors
    return Command(
        [PROGRAM, *arguments, *flags, *quiet, "--color=never", "--no-python-downloads"],
        env=own | pip_settings.uv_variables(),
    )


def run(command: Command, goal: str, stdin: str = "") -> str:
    """Return what it printed. `goal` completes "Cannot ..."."""
    with store.downloading():
        finished = capture(command, stdin=stdin)
    if finished.ok:
        return finished.stdout
    said = " ".join(finished.stderr.split())
    _, error, cause, remedy = next(row for row in _CAUSES if re.search(row[0], said))
    raise error(f"Cannot {goal}: {cause}.\n{finished.stderr.strip()[-3000:] or finished.problem}", remedy)


def compile_command(
    python: str | Path, *arguments: str | Path, as_of: date | None = None, undated: Iterable[str] = ()
) -> Command:
    """Resolves requirements to exact pins; `undated` packages may be newer than `as_of`."""
    exempt = (f"--exclude-newer-package={name}=false" for name in undated)
    bound = [f"--exclude-newer={as_of}T23:59:59Z", *exempt] if as_of else []
    return command("pip", "compile", *arguments, "--python", python, "--no-header", "--no-annotate", *bound)


def lines(text: str) -> tuple[str, ...]:
    """The requirements in a file of pins."""
    return tuple(line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#"))
